package etcdstore

import (
	"encoding/hex"
	"errors"
	"strings"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/registry/store/internal/ledger"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// contents is the mirrored keys at one revision, decoded.
type contents struct {
	revision int64
	hosts    registry.Table
	// hostRevisions has the revision of each host's key.
	hostRevisions map[string]int64
	// topologies is by digest, and has those that no host has left too.
	topologies map[string]*topology.Node
	plans      ledger.Ledger
	leases     ledger.Leases
	// batches counts the keys in heardFolder.
	batches int
}

func newContents(retention store.Retention) *contents {
	c := &contents{hostRevisions: map[string]int64{}, topologies: map[string]*topology.Node{}}
	c.plans.Retention, c.leases.Ended.Retention = retention, retention
	return c
}

// change is one key's new value, or its deletion.
type change struct {
	key      string
	deleted  bool
	value    []byte
	revision int64
}

// section is a mirrored folder, and what its keys do to the contents.
type section struct {
	folder string
	// page is how many of its keys are loaded at once.
	page   int64
	put    func(name string, value []byte, revision int64) error
	remove func(name string)
}

// sections lists each after those that it refers to.
func (c *contents) sections() []section {
	unrevised := func(load func(string, []byte) error) func(string, []byte, int64) error {
		return func(name string, value []byte, _ int64) error { return load(name, value) }
	}
	return []section{
		{folderOf(store.Topologies), 200, unrevised(c.putTopology), c.removeTopology},
		{folderOf(store.Hosts), 2000, c.putHost, c.removeHost},
		{heardFolder, 200, unrevised(c.putHeartbeats), func(string) { c.batches-- }},
		{folderOf(store.PlanHeaders), 10000, unrevised(c.plans.Load), func(id string) { c.plans.Remove(id) }},
		{folderOf(store.HeldLeases), 2000, unrevised(c.leases.LoadHeld), c.leases.RemoveHeld},
		{folderOf(store.EndedLeases), 10000, unrevised(c.leases.Ended.Load), func(id string) { c.leases.Ended.Remove(id) }},
	}
}

func (s section) apply(c change) error {
	name, mine := strings.CutPrefix(c.key, s.folder)
	switch {
	case mine && c.deleted:
		s.remove(name)
	case mine:
		return s.put(name, c.value, c.revision)
	}
	return nil
}

func (c *contents) putTopology(name string, value []byte) error {
	digest, err := hex.DecodeString(name)
	if err == nil {
		c.topologies[string(digest)], err = stored.DecodeTopology(value)
	}
	return err
}

func (c *contents) removeTopology(name string) {
	if digest, err := hex.DecodeString(name); err == nil {
		delete(c.topologies, string(digest))
	}
}

func (c *contents) putHost(name string, value []byte, revision int64) error {
	record, err := stored.DecodeRecord(name, value)
	if err != nil {
		return err
	}
	if record.Topology = c.topologies[string(record.Digest[:])]; record.Topology == nil {
		return errors.New("its topology is missing")
	}
	c.hosts.Set(name, record)
	c.hostRevisions[name] = revision
	return nil
}

func (c *contents) removeHost(name string) {
	c.hosts.Set(name, nil)
	delete(c.hostRevisions, name)
}

// putHeartbeats credits each heartbeat to the host's current agent. One from an earlier agent does no
// harm, as it is older than the current agent's registration and so changes nothing.
func (c *contents) putHeartbeats(_ string, value []byte) error {
	c.batches++
	beats, err := stored.DecodeHeartbeats(value)
	for name, at := range beats {
		if record := c.hosts.Get(name); record != nil {
			c.hosts.Hear(name, record.Agent, at)
		}
	}
	return err
}
