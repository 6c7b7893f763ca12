package etcdstore

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
)

func (s *etcdStore) PutLeases(ctx context.Context, leases []registry.Lease) error {
	// etcd refuses a transaction that sets a key twice, so only the last of each is kept.
	leases = slices.Clone(leases)
	slices.Reverse(leases)
	slices.SortStableFunc(leases, registry.CompareLeases)
	leases = slices.CompactFunc(leases, func(a, b registry.Lease) bool { return a.Job == b.Job && a.Host == b.Host })

	return writeAll(ctx, s.keys, leases, func(t *transaction, lease registry.Lease) error {
		whole, listing, otherList, err := store.LeaseEntries(lease)
		if err != nil {
			return err
		}
		t.removeRaw(keyOf(otherList, whole.Key))
		if err := t.putEntry(ctx, whole); err != nil {
			return err
		}
		return t.putEntry(ctx, listing)
	})
}

func (t *transaction) putEntry(ctx context.Context, entry store.Entry) error {
	return t.put(ctx, keyOf(entry.Section, entry.Key), entry.Value)
}

func (s *etcdStore) HeldLeases(ctx context.Context, host string) (leases []registry.Lease, err error) {
	err = s.mirror.current(ctx, func(c *contents) { leases = c.leases.Held(host) })
	return leases, err
}

func (s *etcdStore) EndedJobs(ctx context.Context, since time.Time) (jobs []registry.JobID, err error) {
	err = s.mirror.current(ctx, func(c *contents) { jobs = c.leases.EndedJobs(since) })
	return jobs, err
}

func (s *etcdStore) JobLeases(ctx context.Context, job registry.JobID) ([]registry.Lease, error) {
	return untilUncompacted(func() (leases []registry.Lease, err error) {
		var revision int64
		if _, revision, err = s.keys.get(ctx, latestKey); err != nil {
			return nil, err
		}
		err = s.keys.scan(ctx, keyOf(store.Leases, stored.LeaseID(job, "")), revision, 256, func(kv *mvccpb.KeyValue) error {
			data, err := s.keys.value(ctx, kv, revision)
			if err != nil {
				return err
			}
			lease, err := stored.DecodeLease(data)
			leases = append(leases, lease)
			return err
		})
		return leases, err
	})
}

// DropLeases stops if one of the expired leases is written meanwhile, and leaves the rest to the next call.
func (s *etcdStore) DropLeases(ctx context.Context, before time.Time) error {
	var surplus []string
	var revision int64
	err := s.mirror.current(ctx, func(c *contents) { surplus, revision = c.leases.Ended.Surplus(before), c.revision })
	for done := true; done && err == nil && len(surplus) > 0; {
		t := s.keys.begin()
		for ; len(surplus) > 0 && !t.full(); surplus = surplus[1:] {
			key := keyOf(store.Leases, surplus[0])
			t.ifUnchangedSince(key, revision)
			t.remove(key)
			t.removeRaw(keyOf(store.EndedLeases, surplus[0]))
		}
		done, err = t.commit(ctx)
	}
	return err
}
