package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// dumpFlag names dumps of ibnetdiscover, as evidence of which ports reach each other.
type dumpFlag struct {
	dumps []string
	// fabrics and index are nil until the dumps are read.
	fabrics []ibdiag.Fabric
	index   *ibdiag.Index
	// addresses holds those of the hosts that were planned in this process.
	addresses map[string][]topology.Address
}

func (d *dumpFlag) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&d.dumps, "fabric", nil, "take what reaches what from this `FILE` of ibnetdiscover; give it once for each fabric")
}

func (d *dumpFlag) readDumps() (err error) {
	if d.index == nil && d.dumps != nil {
		d.fabrics, err = readFabrics(nil, d.dumps)
		d.index = ibdiag.NewIndex(d.fabrics)
	}
	return err
}

// readFabrics takes - for standard input, if there is a command to have one.
func readFabrics(cmd *cobra.Command, paths []string) ([]ibdiag.Fabric, error) {
	dumps := make([]ibdiag.Dump, len(paths))
	for i, path := range paths {
		var err error
		if dumps[i].Name = filepath.Base(path); path == "-" && cmd != nil {
			dumps[i].Name = "standard input"
			dumps[i].Cables, err = parseStdin(cmd, ibdiag.Parse)
		} else {
			dumps[i].Cables, err = parseFile(path, ibdiag.Parse)
		}
		if err != nil {
			return nil, err
		}
	}
	return ibdiag.Fabrics(dumps...), nil
}

func parseStdin[T any](cmd *cobra.Command, parse func([]byte) (T, error)) (value T, err error) {
	data, err := readStdin(cmd)
	if err != nil {
		return value, err
	}
	if value, err = parse(data); err != nil {
		return value, fmt.Errorf("standard input: %w", err)
	}
	return value, nil
}

// inProcessWithDumps is inProcess, with each host's ports looked up in the dumps.
func (s *sourceFlags) inProcessWithDumps(hosts client.Source) (client.Client, error) {
	if err := s.readDumps(); err != nil {
		return nil, err
	}
	s.addresses = map[string][]topology.Address{}
	var mu sync.Mutex
	return s.inProcess(func(name string) (*topology.Machine, time.Time, error) {
		machine, observedAt, err := hosts(name)
		if err != nil || machine == nil {
			return machine, observedAt, err
		}
		mu.Lock()
		defer mu.Unlock()
		if s.index != nil {
			host := topology.Host{Name: name, Topology: machine.Node, Addresses: machine.Addresses}
			s.index.Join(&host)
			machine = new(*machine)
			machine.Node, machine.Addresses = host.Topology, host.Addresses
		}
		s.addresses[name] = machine.Addresses
		return machine, observedAt, nil
	})
}

// addressesOf returns those of a host that was planned, or none if the server no longer has it.
func (s *sourceFlags) addressesOf(cmd *cobra.Command, name string) []topology.Address {
	if !s.remote() {
		return s.addresses[name]
	}
	server, err := s.dial()
	if err != nil {
		return nil // the plan can be explained without
	}
	defer server.Close()
	ctx, cancel := s.bounded(cmd)
	defer cancel()
	host, err := server.Node(ctx, name)
	if err != nil {
		return nil
	}
	return s.lookUp([]client.Node{*host})[0].Addresses
}

// lookUp adds to the hosts what the dumps say of their ports, and returns them.
func (d *dumpFlag) lookUp(hosts []client.Node) []client.Node {
	if d.index != nil {
		for i := range hosts {
			d.index.Join(&hosts[i])
		}
	}
	return hosts
}

// recallFabric adds what this host's agent or prolog has learnt of the same ports.
func recallFabric(root string, machine *topology.Machine) {
	spool := slurm.Spool{StateDir: cmp.Or(os.Getenv("RAILYARD_STATE_DIR"), slurm.DefaultStateDir), Host: slurmHost()}
	spool.Fabric(root).Recall(machine)
}

// askFabric asks this host's fabrics afresh, and says why that failed.
func askFabric(ctx context.Context, machine *topology.Machine, limit time.Duration) error {
	unknown := (&ibdiag.Asker{Root: "/"}).Learn(ctx, machine, limit)
	if unknown != nil {
		// A user may not ask, where root has.
		recallFabric("/", machine)
	}
	return unknown
}
