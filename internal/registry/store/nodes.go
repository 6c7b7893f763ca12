package store

import (
	"cmp"
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Records implements registry.Store.
func (s *Store) Records(ctx context.Context, names []string) ([]*registry.Record, error) {
	if err := s.Ping(ctx); err != nil {
		return nil, err
	}
	return s.backend.Index().hosts.Records(ctx, names)
}

// LastKnown is Records from memory alone, so it may lack what other servers have written.
// It has nil for a name that may mean several hosts.
func (s *Store) LastKnown(names []string) []*registry.Record {
	records, _ := s.backend.Index().hosts.Records(context.Background(), names)
	return records
}

// AllRecords implements registry.Store.
func (s *Store) AllRecords(ctx context.Context) (records []*registry.Record, err error) {
	err = s.view(ctx, func(x *Index) { records = x.hosts.All() })
	return records, err
}

// Revision implements registry.Store.
func (s *Store) Revision(ctx context.Context) (registry.Revision, error) {
	if err := s.Ping(ctx); err != nil {
		return 0, err
	}
	return s.backend.Index().hosts.Revision(ctx)
}

// Update implements registry.Store.
func (s *Store) Update(ctx context.Context, name string, change registry.Change) (*registry.Record, error) {
	// Changes to one host wait in line. If they raced, each would make all the others start over, and a drain might never win.
	found, _ := s.hostTurns.LoadOrStore(name, semaphore.NewWeighted(1))
	turn := found.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer turn.Release(1)
	var old, next *registry.Record
	var tries int
	err := s.write(ctx, func(x *Index) (_ []Write, err error) {
		old, tries = x.hosts.Get(name), tries+1
		if next, err = change(old); err != nil {
			return nil, err
		}
		write := Write{Entries: []Entry{deletion(Hosts, name)}, If: []Guard{x.unchanged(Hosts, name)}}
		if next != nil {
			stored := old != nil && old.Digest == next.Digest
			// The topology is also there as long as another host has it. Only the first try counts on that, as the other may keep changing.
			if user := x.anyUser(topologyKey(next)); !stored && user != "" && tries == 1 {
				stored, write.If = true, append(write.If, x.unchanged(Hosts, user))
			}
			write.Entries, err = hostEntries(next, !stored)
		}
		return []Write{write}, err
	})
	if err != nil {
		return nil, err
	}
	if old != nil && (next == nil || next.Digest != old.Digest) {
		_ = s.dropUnusedTopologies(ctx) // The change is made. Sweep tries again.
	}
	return next, nil
}

// anyUser returns a host that has a topology, or "".
func (x *Index) anyUser(key string) string {
	for host := range x.users[key] {
		return host
	}
	return ""
}

func hostEntries(record *registry.Record, withTopology bool) (entries []Entry, err error) {
	if withTopology {
		var data []byte
		data, err = wire.MarshalTopology(record.Topology)
		entries = append(entries, put(Topologies, topologyKey(record), data))
	}
	data, recordErr := encodeRecord(record)
	if err := cmp.Or(err, recordErr); err != nil {
		return nil, fault.BadInput.Errorf("%s cannot be stored: %w; correct its topology", record.Name, err)
	}
	return append(entries, put(Hosts, record.Name, data)), nil
}

// dropUnusedTopologies cannot take one from a host that is just being given it. Update writes an
// unused topology even if the store has it, which either fails the guard here or undoes the deletion.
func (s *Store) dropUnusedTopologies(ctx context.Context) error {
	return s.dropAlone(ctx, &s.droppingTopologies, func(x *Index) (writes []Write) {
		for key := range x.topologies {
			if len(x.users[key]) == 0 {
				writes = append(writes, Write{Entries: []Entry{deletion(Topologies, key)}, If: []Guard{x.unchanged(Topologies, key)}})
			}
		}
		return writes
	})
}
