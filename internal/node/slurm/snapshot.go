package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/google/renameio/v2"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const snapshotFile = "snapshot"

// Node returns the node as its last prolog left it, with its ports as they are now under root.
func (s Spool) Node(root string) (*topology.Node, error) {
	node, err := s.snapshot()
	if err != nil {
		return nil, err
	}
	return sysfs.RefreshPorts(root, node)
}

// Decided returns a fresh reading of the node with the drains and site rules of its snapshot, if it has one.
func (s Spool) Decided(fresh *topology.Node) *topology.Node {
	last, _ := s.snapshot()
	return fresh.WithDecisionsOf(last)
}

func (s Spool) snapshot() (*topology.Node, error) {
	data, err := os.ReadFile(s.path(snapshotFile))
	if err != nil {
		return nil, fault.NotFound.Errorf("there is no snapshot of this node (%w), as no prolog has got that far; check that railyard is Slurm's Prolog too, and see 'journalctl -t railyard'", err)
	}
	node, err := wire.UnmarshalTopology(data)
	if err != nil {
		return nil, fault.BadInput.Errorf("%s is damaged (%w); the next job's prolog replaces it", s.path(snapshotFile), err)
	}
	return node, nil
}

// saveSnapshot waits for the disk, so it writes only what has changed.
func (s Spool) saveSnapshot(node *topology.Node) error {
	data, err := wire.MarshalTopology(node)
	if old, _ := os.ReadFile(s.path(snapshotFile)); err == nil && !bytes.Equal(old, data) {
		err = renameio.WriteFile(s.path(snapshotFile), data, 0o644, renameio.WithTempDir(s.path()))
	}
	if err != nil {
		return fmt.Errorf("cannot save the node's snapshot: %w", err)
	}
	return nil
}

// refresh registers the node and saves its snapshot. What the server or the
// site file cannot tell just now is taken from the last snapshot.
func (n *Node) refresh(ctx context.Context, server *connection) error {
	machine, err := n.Read()
	if err != nil {
		return err
	}
	if n.Export == nil {
		// Many fabrics never answer, which is for doctor to explain and not for every job's log.
		_ = n.Fabric(n.Root).Learn(ctx, machine, fabricTimeout)
	}
	var served *topology.Node
	server.call(func(c client.Client) (err error) {
		served, err = register(ctx, c, n.Host, machine)
		return err
	})
	rules, errSite := n.Site()
	if errSite == nil {
		_, errSite = rules.Apply(n.Host, machine.Node)
	}
	node := machine.Node
	if errSite != nil || n.Dial != nil && served == nil {
		node = n.Decided(node)
	}
	if node = node.WithDecisionsOf(served); errSite == nil {
		if node, err = rules.Apply(n.Host, node); err != nil {
			return err
		}
	} else {
		errSite = fmt.Errorf("keeping the site rules of the last snapshot: %w", errSite)
	}
	return oneLine(errSite, n.saveSnapshot(node))
}

// register returns the node as the server sees it. It speaks as the node's agent
// would if there is one, so that the server goes on counting on its heartbeats.
func register(ctx context.Context, server client.Client, host string, machine *topology.Machine) (*topology.Node, error) {
	node, err := server.Node(ctx, host)
	// A prolog has no time to read the board. Without it the record would lose it, and differ from the agent's.
	if err == nil && machine.Board.Product == "" && machine.Board.BIOS == "" {
		machine.Board = node.Board
	}
	switch {
	case err == nil && node.Heartbeat > 0 && !node.Stale:
		return node.Topology, server.Report(ctx, host, machine, node.Heartbeat)
	case err != nil && !errors.Is(err, fault.NotFound):
		return nil, err
	}
	registered, err := server.Register(ctx, host, machine)
	if registered = cmp.Or(registered, node); registered == nil {
		return nil, err
	}
	return registered.Topology, err
}
