// Package store keeps what railyardd knows, so that it outlives the process: nodes, plans and leases.
//
// The data is a set of entries, each with a key in a Section. A Backend makes them durable: package
// boltstore for one server, or etcdstore for several. It also keeps an Index in memory, which holds all but
// the plans and leases themselves, and answers most reads. A Store turns a registry's calls into
// writes of entries. Each is worked out from the Index, and starts over if another came between.
//
// Package backup moves the entries between backends.
package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
)

// Store is a registry.Store whose acknowledged writes survive a crash. A failure of its own is fault.Unavailable.
type Store struct {
	backend    Backend
	retention  Retention
	heartbeats unsavedHeartbeats
	// caughtUpAt is when the index was last known to be current, in nanoseconds since 1970.
	caughtUpAt atomic.Int64
	// hostTurns has a *semaphore.Weighted for each host's name.
	hostTurns sync.Map
	// Each of these is held by the one call that deletes what is surplus.
	droppingPlans, droppingLeases, droppingTopologies sync.Mutex
}

var _ registry.Store = (*Store)(nil)

// New returns the store in a backend, which it closes in the end.
func New(backend Backend, retention Retention) *Store {
	return &Store{backend: backend, retention: retention}
}

// Close finishes the writes in progress. Later ones fail.
func (s *Store) Close() error {
	s.saveHeartbeats()
	return s.backend.Close()
}

// Ping returns once the store has shown that it can be read. It is cheap.
func (s *Store) Ping(ctx context.Context) error {
	began := time.Now()
	err := s.backend.CatchUp(ctx)
	if err == nil {
		s.caughtUpAt.Store(began.UnixNano())
	}
	return err
}

// Sweep deletes what has expired or is no longer needed. A server calls it about once a minute.
func (s *Store) Sweep(ctx context.Context) error {
	return errors.Join(s.dropSurplusPlans(ctx), s.DropLeases(ctx, s.retention.keptSince()), s.dropUnusedTopologies(ctx), s.foldHeartbeats(ctx))
}

// view calls read with an index that has every write that any server has acknowledged, and stands still meanwhile.
func (s *Store) view(ctx context.Context, read func(*Index)) error {
	if err := s.Ping(ctx); err != nil {
		return err
	}
	index := s.backend.Index()
	index.mu.RLock()
	defer index.mu.RUnlock()
	read(index)
	return nil
}

// write commits the writes that build returns, and builds them again until their guards hold.
func (s *Store) write(ctx context.Context, build func(*Index) ([]Write, error)) error {
	for {
		var writes []Write
		var refusal error
		if err := s.view(ctx, func(index *Index) { writes, refusal = build(index) }); err != nil {
			return err
		}
		if refusal != nil || len(writes) == 0 {
			return refusal
		}
		if done, err := s.backend.Commit(ctx, writes...); done || err != nil {
			return err
		}
	}
}

// dropAlone is write for deletions that can wait. While one call is at them, the others leave them to a later call
// or to Sweep. Otherwise the thousands of epilogs of a large job would each delete the same leases.
func (s *Store) dropAlone(ctx context.Context, dropping *sync.Mutex, list func(*Index) []Write) error {
	if !dropping.TryLock() {
		return nil
	}
	defer dropping.Unlock()
	return s.write(ctx, func(x *Index) ([]Write, error) { return list(x), nil })
}

// scan visits the entries with from <= key < to, a page at a time, so that a slow visit holds up no write.
func (s *Store) scan(ctx context.Context, section Section, from, to string, visit func(Entry) error) error {
	for {
		page, err := s.backend.Range(ctx, section, from, to)
		if err != nil {
			return err
		}
		for _, entry := range page {
			if err := visit(entry); err != nil {
				return err
			}
			from = entry.Key + justPast
		}
		if len(page) < PageSize {
			return nil
		}
	}
}
