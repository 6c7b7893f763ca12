package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/node/agent"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const bareCommits = "a bare bbolt commit for each"

// arrival is an agent's report as it is once it has been received.
type arrival struct {
	name     string
	machine  *topology.Machine
	topology []byte
	whole    []byte
}

// stormAtStore sets the server's work on the reports beside a commit for each, with no gRPC before either.
// It returns the time of those commits.
func (r *rig) stormAtStore() (time.Duration, error) {
	arrivals := make([]arrival, r.agents)
	for i := range arrivals {
		machine := agentsMachine(i)
		node, nodeErr := wire.MarshalTopology(machine.Node)
		whole, err := proto.Marshal(wire.EncodeMachine(machine))
		if err := errors.Join(nodeErr, err); err != nil {
			return 0, err
		}
		arrivals[i] = arrival{agentName(i), machine, node, whole}
	}
	inNewFolder := func(work func(dir string, arrivals []arrival) error) side {
		return func() error {
			dir, err := os.MkdirTemp(r.dir, "")
			if err != nil {
				return err
			}
			return work(dir, arrivals)
		}
	}
	times, err := r.inTurn(inNewFolder(r.reportAtOnce), inNewFolder(commitEach))
	if err != nil {
		return 0, err
	}
	r.faster(fmt.Sprintf("%s agents of %d kinds register at once, without gRPC", count(r.agents), kindsOfNode), bareCommits, pair{times[0], times[1]}, 10)
	return times[1], nil
}

func (r *rig) reportAtOnce(dir string, arrivals []arrival) error {
	kept, err := store.OpenBolt(dir, store.Retention{})
	if err != nil {
		return err
	}
	defer kept.Close()
	nodes := registry.Registry{Store: kept}
	var kinds registry.Kinds
	var agents errgroup.Group
	for _, a := range arrivals {
		agents.Go(func() error {
			kind, err := kinds.Recall(a.topology, func() (registry.Kind, error) { return registry.KindOf(a.name, a.machine.Node) })
			if err != nil {
				return err
			}
			return nodes.Report(r.ctx, a.name, registry.Agent{Fingerprint: a.name, Heartbeat: agent.DefaultHeartbeat}, kind, a.machine.Addresses)
		})
	}
	return agents.Wait()
}

func commitEach(dir string, arrivals []arrival) error {
	db, err := bbolt.Open(filepath.Join(dir, "nodes.db"), 0o600, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, a := range arrivals {
		err := db.Update(func(tx *bbolt.Tx) error {
			nodes, err := tx.CreateBucketIfNotExists([]byte("nodes"))
			if err != nil {
				return err
			}
			return nodes.Put([]byte(a.name), a.whole)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
