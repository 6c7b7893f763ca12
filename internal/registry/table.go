package registry

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Table holds records in memory, with like topologies once. A Store serves its
// reads and heartbeats from one. The zero value is empty.
type Table struct {
	mu         sync.RWMutex
	records    map[string]*Record
	names      topology.HostIndex[string]
	topologies map[Digest]*sharedTopology
	revision   Revision
}

type sharedTopology struct {
	topology *topology.Node
	hosts    int
}

// Get returns a host's record, or nil.
func (t *Table) Get(name string) *Record {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.records[name]
}

// Set replaces a host's record, or removes it if record is nil.
func (t *Table) Set(name string, record *Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.revision = newRevision()
	current := t.records[name]
	if current != nil {
		t.names.Remove(name, name)
		t.names.Remove(current.fullName(), name)
	}
	if record == nil {
		delete(t.records, name)
	} else {
		t.names.Add(name, name)
		t.names.Add(record.fullName(), name)
		t.put(*record, current)
	}
	if current != nil {
		t.release(current.Digest)
	}
}

func (t *Table) put(record Record, current *Record) {
	if t.records == nil {
		t.records, t.topologies = map[string]*Record{}, map[Digest]*sharedTopology{}
	}
	shared := t.topologies[record.Digest]
	if shared == nil {
		shared = &sharedTopology{topology: record.Topology}
		t.topologies[record.Digest] = shared
	}
	shared.hosts++
	record.Topology = shared.topology
	// A heartbeat may have come while the record was being made or written.
	if current != nil && record.Agent.Fingerprint != "" && record.Agent == current.Agent && current.ObservedAt.After(record.ObservedAt) {
		record.ObservedAt = current.ObservedAt
	}
	t.records[record.Name] = &record
}

func (t *Table) release(digest Digest) {
	shared := t.topologies[digest]
	if shared.hosts--; shared.hosts == 0 {
		delete(t.topologies, digest)
	}
}

// Uses counts the hosts that have a topology.
func (t *Table) Uses(digest Digest) int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if shared := t.topologies[digest]; shared != nil {
		return shared.hosts
	}
	return 0
}

// Confirm implements Store.
func (t *Table) Confirm(_ context.Context, name string, agent Agent, at time.Time) (bool, error) {
	return t.Hear(name, agent, at), nil
}

// Hear is Confirm, which cannot fail on a Table.
func (t *Table) Hear(name string, agent Agent, at time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.records[name]
	if current == nil || agent == (Agent{}) || current.Agent != agent {
		return false
	}
	if at.After(current.ObservedAt) {
		next := *current
		next.ObservedAt = at
		t.records[name] = &next
	}
	return true
}

// revisions counts the changes to all tables, so that a table that replaces another repeats none of its revisions.
var revisions atomic.Uint64

func newRevision() Revision { return Revision(revisions.Add(1)) }

// Revision implements Store.
func (t *Table) Revision(context.Context) (Revision, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.revision, nil
}

// Records implements Store.
func (t *Table) Records(_ context.Context, names []string) ([]*Record, error) {
	return t.find(names)
}

// LastKnown is Records, with nil for a name that may mean several hosts.
func (t *Table) LastKnown(names []string) []*Record {
	records, _ := t.find(names)
	return records
}

func (t *Table) find(names []string) (records []*Record, err error) {
	records = make([]*Record, len(names))
	t.mu.RLock()
	defer t.mu.RUnlock()
	for i, name := range names {
		if records[i] = t.records[name]; records[i] != nil {
			continue
		}
		if found := t.names.Find(name); len(found) == 1 {
			records[i] = t.records[found[0]]
		} else if len(found) > 1 {
			err = fault.Invalid.Errorf("%s may be the host %s or %s; write the name as 'railyard node list' has it", name, slices.Min(found), slices.Max(found))
		}
	}
	return records, err
}

// AllRecords implements Store.
func (t *Table) AllRecords(context.Context) ([]*Record, error) { return t.All(), nil }

// All returns every record, in order of name.
func (t *Table) All() []*Record {
	t.mu.RLock()
	records := slices.Collect(maps.Values(t.records))
	t.mu.RUnlock()
	slices.SortFunc(records, func(a, b *Record) int { return strings.Compare(a.Name, b.Name) })
	return records
}
