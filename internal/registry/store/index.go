package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Index is the Indexed sections in memory, decoded. Only Apply and heartbeats change it.
type Index struct {
	mu       sync.RWMutex
	versions map[Section]map[string]int64
	hosts    registry.Table
	// topologies and users, which names their hosts, are by digest.
	topologies map[string]*topology.Node
	users      map[string]map[string]bool
	// held is by host, and then by key.
	held               map[string]map[string]cluster.Lease
	plans, endedLeases ledger
}

// NewIndex returns an empty index.
func NewIndex() *Index {
	x := &Index{
		versions:   map[Section]map[string]int64{},
		topologies: map[string]*topology.Node{},
		users:      map[string]map[string]bool{},
		held:       map[string]map[string]cluster.Lease{},
	}
	for _, section := range Indexed {
		x.versions[section] = map[string]int64{}
	}
	return x
}

// IsEmpty reports whether the store has no node, plan or lease.
func (x *Index) IsEmpty() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.versions[Hosts])+len(x.versions[PlanHeaders])+len(x.versions[HeldLeases])+len(x.versions[EndedLeases]) == 0
}

// Holds reports whether a guard holds.
func (x *Index) Holds(guard Guard) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.versions[guard.Section][guard.Key] == guard.Version
}

// unchanged returns a guard that holds until the key is next written.
func (x *Index) unchanged(section Section, key string) Guard {
	return Guard{section, key, x.versions[section][key]}
}

// Apply takes entries that are durable, all in one step. It fails for those that make no sense, which means damage.
func (x *Index) Apply(entries ...Entry) (err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, e := range entries {
		if e.Section == Plans || e.Section == Leases {
			continue
		}
		if cause := x.apply(e); cause != nil {
			err = errors.Join(err, fmt.Errorf("%.64q in its %.20s: %s", e.Key, e.Section, cause.Error()))
		} else if e.Deleted {
			delete(x.versions[e.Section], e.Key)
		} else {
			x.versions[e.Section][e.Key] = e.Version
		}
	}
	return err
}

func (x *Index) apply(e Entry) error {
	switch e.Section {
	case Topologies:
		return x.applyTopology(e)
	case Hosts:
		return x.applyHost(e)
	case Heard:
		return x.applyHeartbeats(e)
	case PlanHeaders:
		return x.plans.apply(e)
	case HeldLeases:
		return x.applyHeldLease(e)
	case EndedLeases:
		return x.endedLeases.apply(e)
	default:
		return errors.New("there is no such section")
	}
}

func (x *Index) applyTopology(e Entry) (err error) {
	if e.Deleted {
		delete(x.topologies, e.Key)
		delete(x.users, e.Key)
	} else if x.topologies[e.Key] == nil {
		x.topologies[e.Key], err = decodeTopology(e.Value)
		x.users[e.Key] = map[string]bool{}
	}
	return err
}

func (x *Index) applyHost(e Entry) (err error) {
	var record *registry.Record
	if !e.Deleted {
		if record, err = decodeRecord(e.Key, e.Value); err != nil {
			return err
		}
		if record.Topology = x.topologies[topologyKey(record)]; record.Topology == nil {
			return errors.New("its topology is missing")
		}
	}
	if old := x.hosts.Get(e.Key); old != nil {
		delete(x.users[topologyKey(old)], e.Key)
	}
	if record != nil {
		x.users[topologyKey(record)][e.Key] = true
	}
	x.hosts.Set(e.Key, record)
	return nil
}

func topologyKey(record *registry.Record) string { return string(record.Digest[:]) }

func (x *Index) applyHeldLease(e Entry) (err error) {
	_, host, _ := strings.Cut(e.Key, "/")
	if e.Deleted {
		delete(x.held[host], e.Key)
		return nil
	}
	if x.held[host] == nil {
		x.held[host] = map[string]cluster.Lease{}
	}
	x.held[host][e.Key], err = decodeLease(e.Value)
	return err
}
