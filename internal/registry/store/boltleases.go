package store

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store/internal/ledger"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
)

// boltLeases keeps leases by job and host, and lists those that have been committed in memory.
type boltLeases struct {
	file   *boltFile
	writes *group[leaseWrite]
	index  ledger.Leases
	// indexing is held while a lease may be in neither of the index's lists.
	indexing sync.RWMutex
}

// leaseWrite is one call of PutLeases or of DropLeases.
type leaseWrite struct {
	put       []encodedLease
	keptSince time.Time
}

type encodedLease struct {
	whole, listing Entry
	otherList      Section
}

func (b *boltLeases) describe(dir string) *boltFile {
	return &boltFile{
		path: filepath.Join(dir, leasesFileName),
		buckets: []bucket{
			{name: HeldLeases, load: b.index.LoadHeld},
			{name: EndedLeases, load: b.index.Ended.Load},
			{name: Leases},
		},
		ifMoved: "lose only past jobs",
	}
}

func (b *boltLeases) start(file *boltFile) { b.file, b.writes = file, startGroup(b.commit) }

func (b *boltLeases) stop() error {
	b.writes.stop()
	return b.file.db.Close()
}

func (b *boltLeases) PutLeases(ctx context.Context, leases []registry.Lease) (err error) {
	if len(leases) == 0 {
		return nil
	}
	encoded := make([]encodedLease, len(leases))
	for i, lease := range leases {
		e := &encoded[i]
		if e.whole, e.listing, e.otherList, err = LeaseEntries(lease); err != nil {
			return err
		}
	}
	return b.writes.submit(ctx, leaseWrite{put: encoded})
}

func (b *boltLeases) DropLeases(ctx context.Context, before time.Time) error {
	if b.index.Ended.Surplus(before) == nil {
		return nil
	}
	return b.writes.submit(ctx, leaseWrite{keptSince: before})
}

// commit drops before it puts, so that a lease that is taken up again stays.
func (b *boltLeases) commit(writes []leaseWrite) error {
	surplus := b.index.Ended.Surplus(slices.MaxFunc(writes, func(a, b leaseWrite) int { return a.keptSince.Compare(b.keptSince) }).keptSince)
	var leases []encodedLease
	for _, write := range writes {
		leases = append(leases, write.put...)
	}
	err := b.file.write(func(tx *bolt.Tx) (err error) {
		for _, id := range surplus {
			err = errors.Join(err, remove(tx, Leases, id), remove(tx, EndedLeases, id))
		}
		for _, l := range leases {
			id := l.whole.Key
			err = errors.Join(err, put(tx, Leases, id, l.whole.Value), put(tx, l.listing.Section, id, l.listing.Value), remove(tx, l.otherList, id))
		}
		return err
	})
	if err != nil {
		return err
	}
	b.indexing.Lock()
	defer b.indexing.Unlock()
	b.index.Ended.Remove(surplus...)
	for _, l := range leases {
		err = errors.Join(err, b.list(l.listing))
	}
	return err
}

func (b *boltLeases) list(listing Entry) error {
	if listing.Section == HeldLeases {
		b.index.Ended.Remove(listing.Key)
		return b.index.LoadHeld(listing.Key, listing.Value)
	}
	b.index.RemoveHeld(listing.Key)
	return b.index.Ended.Load(listing.Key, listing.Value)
}

func (b *boltLeases) HeldLeases(_ context.Context, host string) ([]registry.Lease, error) {
	return b.index.Held(host), nil
}

func (b *boltLeases) EndedJobs(_ context.Context, since time.Time) ([]registry.JobID, error) {
	return b.index.EndedJobs(since), nil
}

func (b *boltLeases) JobLeases(_ context.Context, job registry.JobID) (leases []registry.Lease, err error) {
	prefix := []byte(stored.LeaseID(job, ""))
	err = b.file.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket([]byte(Leases)).Cursor()
		for key, sealed := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, sealed = cursor.Next() {
			data, err := stored.Unseal(string(key), sealed)
			if err != nil {
				return err
			}
			lease, err := stored.DecodeLease(data)
			if err != nil {
				return err
			}
			leases = append(leases, lease)
		}
		return nil
	})
	return leases, err
}
