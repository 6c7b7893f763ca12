package boltstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// request is the writes of one caller, and then their outcome.
type request struct {
	writes     []store.Write
	tried, met bool
	err        error
}

// commit reports whether the writes were made. Concurrent callers share a sync without a timer:
// whoever gets the lock commits for all who have queued meanwhile. bbolt's own Batch would delay a lone write.
func (f *file) commit(ctx context.Context, writes []store.Write) (bool, error) {
	mine := &request{writes: writes}
	f.queueing.Lock()
	f.queue = append(f.queue, mine)
	f.queueing.Unlock()

	if err := f.writing.Acquire(ctx, 1); err != nil {
		// A disk that hangs must not hold every caller. One whose writes are under way still learns how they end.
		if f.withdraw(mine) {
			return false, err
		}
		_ = f.writing.Acquire(context.WithoutCancel(ctx), 1) // Only its context could fail it.
	}
	defer f.writing.Release(1)
	if !mine.tried {
		f.queueing.Lock()
		batch := f.queue
		f.queue = nil
		f.queueing.Unlock()
		err := f.write(f.admit(batch))
		for _, r := range batch {
			r.tried, r.err = true, err
		}
	}
	return mine.met && mine.err == nil, mine.err
}

// withdraw takes a request out of the queue, and reports whether it was still there.
func (f *file) withdraw(r *request) bool {
	f.queueing.Lock()
	defer f.queueing.Unlock()
	at := slices.Index(f.queue, r)
	if at >= 0 {
		f.queue = slices.Delete(f.queue, at, at+1)
	}
	return at >= 0
}

// admit returns the entries of the requests whose guards are met, both by the index and by the requests before them.
func (f *file) admit(batch []*request) (entries []store.Entry) {
	type sectionKey struct {
		section store.Section
		key     string
	}
	written := map[sectionKey]bool{}
	fails := func(w store.Write) bool {
		return slices.ContainsFunc(w.If, func(g store.Guard) bool { return written[sectionKey{g.Section, g.Key}] || !f.index.Holds(g) })
	}
	for _, r := range batch {
		if r.met = !slices.ContainsFunc(r.writes, fails); !r.met {
			continue
		}
		for _, w := range r.writes {
			for _, entry := range w.Entries {
				entries, written[sectionKey{entry.Section, entry.Key}] = append(entries, entry), true
			}
		}
	}
	return entries
}

// write makes one commit of bbolt's, and then tells the index.
func (f *file) write(entries []store.Entry) error {
	if f.inDoubt != nil || len(entries) == 0 {
		return f.inDoubt
	}
	var id int
	change := func(tx *bolt.Tx) error {
		id = tx.ID()
		for i, entry := range entries {
			entries[i].Version = int64(id)
			if err := set(tx, entry); err != nil {
				return err
			}
		}
		return stampFormat(tx)
	}
	err := guard(func() error { return f.db.Update(change) })
	if err == nil {
		return f.index.Apply(entries...)
	}
	// If only the last sync failed, the file is ahead of what is served, and further commits would build on the wrong one.
	_ = f.db.View(func(tx *bolt.Tx) error {
		if tx.ID() == id {
			f.inDoubt = fault.Unavailable.Errorf("the server cannot tell whether a change reached %s: %w; check its disk, and restart it", f.path, err)
		}
		return nil
	})
	return cmp.Or(f.inDoubt, f.writeError(err))
}

// set adds a checksum to the value, as bbolt has none on its data. It also counts the bucket's entries
// in its sequence number: damage to a page's own count would otherwise lose entries unnoticed.
// The first release did not count, so in its files the number is only a lower bound.
func set(tx *bolt.Tx, entry store.Entry) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(entry.Section))
	if err != nil {
		return err
	}
	key, others := []byte(entry.Key), bucket.Sequence()
	if bucket.Get(key) != nil {
		others = max(others, 1) - 1
	}
	if entry.Deleted {
		return errors.Join(bucket.SetSequence(others), bucket.Delete(key))
	}
	return errors.Join(bucket.SetSequence(others+1), bucket.Put(key, store.Seal(entry.Key, entry.Value)))
}
