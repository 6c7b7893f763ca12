package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// leaseKey with no host is the start of the keys of all the job's leases.
func leaseKey(job cluster.JobID, host string) string { return fmt.Sprintf("%010d/%s", job, host) }

// leaseEntries returns a lease, its entry in the list of the held or of the ended, and its deletion from the other.
func leaseEntries(lease cluster.Lease) ([]Entry, error) {
	key := leaseKey(lease.Job, lease.Host)
	whole, err := encodeLease(lease)
	if err != nil {
		return nil, fault.Invalid.Errorf("the lease of job %d cannot be stored: %w", lease.Job, err)
	}
	if lease.State == cluster.Held {
		lease.Journal = nil
		listing, err := encodeLease(lease)
		return []Entry{put(Leases, key, whole), put(HeldLeases, key, listing), deletion(EndedLeases, key)}, err
	}
	// It is dated from its end, and charged to the job's user, who wrote its journal.
	listing, err := (&header{owner: lease.User, keptAt: lease.EndedAt, size: int64(len(whole))}).encode()
	return []Entry{put(Leases, key, whole), put(EndedLeases, key, listing), deletion(HeldLeases, key)}, err
}

// PutLeases implements registry.Store. Of two leases with the same job and host, the later counts.
func (s *Store) PutLeases(ctx context.Context, leases []cluster.Lease) error {
	byKey := map[string]Write{}
	for _, lease := range leases {
		entries, err := leaseEntries(lease)
		if err != nil {
			return err
		}
		byKey[entries[0].Key] = Write{Entries: entries}
	}
	_, err := s.backend.Commit(ctx, slices.Collect(maps.Values(byKey))...)
	return err
}

// DropLeases implements registry.Store, and also drops those that are past a quota. One that is taken up again meanwhile stays.
func (s *Store) DropLeases(ctx context.Context, before time.Time) error {
	return s.dropAlone(ctx, &s.droppingLeases, func(x *Index) (writes []Write) {
		for _, key := range x.endedLeases.surplus(s.retention, before) {
			writes = append(writes, Write{Entries: []Entry{deletion(Leases, key), deletion(EndedLeases, key)}, If: []Guard{x.unchanged(EndedLeases, key)}})
		}
		return writes
	})
}

// HeldLeases implements registry.Store.
func (s *Store) HeldLeases(ctx context.Context, host string) (leases []cluster.Lease, err error) {
	err = s.view(ctx, func(x *Index) {
		if host != "" {
			leases = slices.Collect(maps.Values(x.held[host]))
			return
		}
		for _, held := range x.held {
			leases = slices.AppendSeq(leases, maps.Values(held))
		}
	})
	return leases, err
}

// EndedJobs implements registry.Store.
func (s *Store) EndedJobs(ctx context.Context, since time.Time) ([]cluster.JobID, error) {
	var keys []string
	err := s.view(ctx, func(x *Index) {
		for key, listed := range x.endedLeases.headers {
			if !listed.keptAt.Before(since) {
				keys = append(keys, key)
			}
		}
	})
	jobs := make([]cluster.JobID, len(keys))
	for i, key := range keys {
		_, _ = fmt.Sscanf(key, "%d/", &jobs[i]) // leaseKey made it.
	}
	slices.Sort(jobs)
	return slices.Compact(jobs), err
}

// JobLeases implements registry.Store.
func (s *Store) JobLeases(ctx context.Context, job cluster.JobID, host string) (leases []cluster.Lease, err error) {
	key, end := leaseKey(job, host), justPast
	if host == "" {
		end = pastAll
	}
	err = s.scan(ctx, Leases, key, key+end, func(e Entry) error {
		lease, err := decodeLease(e.Value)
		leases = append(leases, lease)
		return err
	})
	return leases, err
}
