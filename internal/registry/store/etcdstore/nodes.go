package etcdstore

import (
	"context"
	"encoding/hex"
	"hash/maphash"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func (s *etcdStore) currentHosts(ctx context.Context) (hosts *registry.Table, err error) {
	err = s.mirror.current(ctx, func(c *contents) { hosts = &c.hosts })
	return hosts, err
}

func (s *etcdStore) Records(ctx context.Context, names []string) ([]*registry.Record, error) {
	hosts, err := s.currentHosts(ctx)
	if err != nil {
		return nil, err
	}
	return hosts.Records(ctx, names)
}

func (s *etcdStore) Revision(ctx context.Context) (registry.Revision, error) {
	hosts, err := s.currentHosts(ctx)
	if err != nil {
		return 0, err
	}
	return hosts.Revision(ctx)
}

func (s *etcdStore) LastKnown(names []string) (records []*registry.Record) {
	s.mirror.recent(func(c *contents) { records = c.hosts.LastKnown(names) })
	return records
}

func (s *etcdStore) AllRecords(ctx context.Context) (records []*registry.Record, err error) {
	err = s.mirror.current(ctx, func(c *contents) { records = c.hosts.All() })
	return records, err
}

// Update goes through only if no other server has changed the host meanwhile, and otherwise starts over.
func (s *etcdStore) Update(ctx context.Context, name string, change registry.Change) (record *registry.Record, err error) {
	lock := s.hostLocks.of(name)
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	key := keyOf(store.Hosts, name)
	err = s.keys.write(ctx, func(t *transaction) error {
		var current *registry.Record
		err := s.mirror.current(ctx, func(c *contents) {
			current = c.hosts.Get(name)
			t.ifAt(key, c.hostRevisions[name])
		})
		if err != nil {
			return err
		}
		if record, err = change(current); err != nil {
			return err
		}
		if record == nil {
			t.remove(key)
			return nil
		}
		return s.putRecord(ctx, t, name, record)
	})
	if err != nil {
		return nil, err
	}
	return record, nil
}

func (s *etcdStore) putRecord(ctx context.Context, t *transaction, name string, record *registry.Record) error {
	digest := string(record.Digest[:])
	var kept bool
	s.mirror.recent(func(c *contents) { kept = c.topologies[digest] != nil })
	var topology []byte
	host, err := stored.EncodeRecord(record)
	if err == nil && !kept {
		topology, err = stored.EncodeTopology(record.Topology)
	}
	if err != nil {
		return fault.BadInput.Errorf("%s cannot be stored: %w; correct its topology", name, err)
	}
	// Another server may be dropping this topology as unused. If it comes first, the guard fails and this
	// write starts over. If it comes second, the write to usedKey makes its own guard fail.
	if kept {
		t.ifExists(keyOf(store.Topologies, digest))
	} else if err := t.put(ctx, keyOf(store.Topologies, digest), topology); err != nil {
		return err
	}
	t.putRaw(usedKey(digest), "")
	return t.put(ctx, keyOf(store.Hosts, name), host)
}

func usedKey(digest string) string { return usedFolder + hex.EncodeToString([]byte(digest)) }

// dropUnusedTopologies gives way to a host that is being given one of them.
func (s *etcdStore) dropUnusedTopologies(ctx context.Context) error {
	var drops []*transaction
	err := s.mirror.current(ctx, func(c *contents) {
		for digest := range c.topologies {
			if len(digest) != len(registry.Digest{}) || c.hosts.Uses(registry.Digest([]byte(digest))) == 0 {
				t := s.keys.begin()
				t.ifUnchangedSince(usedKey(digest), c.revision)
				t.removeRaw(usedKey(digest))
				t.remove(keyOf(store.Topologies, digest))
				drops = append(drops, t)
			}
		}
	})
	for _, t := range drops {
		if err == nil {
			_, err = t.commit(ctx)
		}
	}
	return err
}

// hostLocks lines up this server's changes to one host, which would otherwise keep making each other start over.
type hostLocks struct {
	seed  maphash.Seed
	locks [1024]chan struct{}
}

func newHostLocks() hostLocks {
	t := hostLocks{seed: maphash.MakeSeed()}
	for i := range t.locks {
		t.locks[i] = make(chan struct{}, 1)
	}
	return t
}

func (t *hostLocks) of(name string) chan struct{} {
	return t.locks[maphash.String(t.seed, name)%uint64(len(t.locks))]
}
