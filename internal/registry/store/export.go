package store

import (
	"context"
	"iter"
	"maps"

	"github.com/railyard-hpc/railyard/internal/registry"
)

// Export hands out what the store holds at one instant, each entry after those that it refers to. It holds up
// no write, so what is dropped meanwhile may be left out, and a lease may be newer. Nothing depends on a lease.
// The lists of leases are left out too, as Import makes them again.
func (s *Store) Export(ctx context.Context, write func(...Entry) error) error {
	var records []*registry.Record
	var plans map[string]*header
	if err := s.view(ctx, func(x *Index) { records, plans = x.hosts.All(), maps.Clone(x.plans.headers) }); err != nil {
		return err
	}
	written := map[registry.Digest]bool{}
	for _, record := range records {
		entries, err := hostEntries(record, !written[record.Digest])
		if err == nil {
			err = write(entries...)
		}
		if err != nil {
			return err
		}
		written[record.Digest] = true
	}
	err := s.scan(ctx, Plans, "", pastAll, func(plan Entry) error {
		if plans[plan.Key] == nil {
			return nil
		}
		listing, err := plans[plan.Key].encode()
		if err != nil {
			return err
		}
		return write(plan, put(PlanHeaders, plan.Key, listing))
	})
	if err != nil {
		return err
	}
	return s.scan(ctx, Leases, "", pastAll, func(lease Entry) error { return write(lease) })
}

// Import returns a store's entries for one that Export gave. It applies them to
// the index, so that only entries get through which make a store that opens.
func (x *Index) Import(exported Entry) ([]Entry, error) {
	entries := []Entry{exported}
	if exported.Section == Leases {
		lease, err := decodeLease(exported.Value)
		if err == nil {
			entries, err = leaseEntries(lease)
		}
		if err != nil {
			return nil, err
		}
	}
	return entries, x.Apply(entries...)
}

// Entries is the contents of a store, with each entry after those that it refers to. It ends at the first error.
type Entries = iter.Seq2[Entry, error]

// Fill writes entries with a Backend's Commit, in batches that bound its memory.
func Fill(ctx context.Context, commit func(context.Context, ...Write) (bool, error), entries Entries) error {
	const batchBytes = 8 << 20
	var batch []Write
	var size int
	for entry, err := range entries {
		if err != nil {
			return err
		}
		batch = append(batch, Write{Entries: []Entry{entry}})
		if size += len(entry.Value); size > batchBytes {
			if _, err := commit(ctx, batch...); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	_, err := commit(ctx, batch...)
	return err
}
