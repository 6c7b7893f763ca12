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

// Table holds records in memory. A Store serves its
// reads and heartbeats from one. The zero value is empty.
type Table struct {
	mu       sync.RWMutex
	records  map[string]*Record
	names    topology.HostIndex[string]
	revision Revision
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
	current := t.records[name]
	// Each prolog registers its host again, which must not cost the job's other hosts their cached reach.
	if current == nil || record == nil || !record.plansLike(current) {
		t.revision = Revision(revisions.Add(1))
	}
	if current != nil {
		t.names.Remove(name, name)
		t.names.Remove(current.fullName(), name)
	}
	if record == nil {
		delete(t.records, name)
		return
	}
	if t.records == nil {
		t.records = map[string]*Record{}
	}
	t.records[name] = record
	t.names.Add(name, name)
	t.names.Add(record.fullName(), name)
	// A heartbeat may have come while the record was being made or written.
	if current != nil {
		t.hear(name, current.Agent, current.ObservedAt)
	}
}

// Hear is Store.Confirm.
func (t *Table) Hear(name string, agent Agent, at time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hear(name, agent, at)
}

func (t *Table) hear(name string, agent Agent, at time.Time) bool {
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

// Revision implements Store.
func (t *Table) Revision(context.Context) (Revision, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.revision, nil
}

// Records implements Store. It returns the other records beside the error for a name that may mean several hosts.
func (t *Table) Records(_ context.Context, names []string) (records []*Record, err error) {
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

// All returns every record, in order of name.
func (t *Table) All() []*Record {
	t.mu.RLock()
	records := slices.Collect(maps.Values(t.records))
	t.mu.RUnlock()
	slices.SortFunc(records, func(a, b *Record) int { return strings.Compare(a.Name, b.Name) })
	return records
}
