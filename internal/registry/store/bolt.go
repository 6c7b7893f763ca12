package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	nodesFileName  = "nodes.db"
	plansFileName  = "plans.db"
	leasesFileName = "leases.db"
	// restoringFile is there for as long as the others may be half restored.
	restoringFile = "restoring"

	// lockWait lets a server that was just killed finish dying.
	lockWait = time.Second
)

// ErrInUse is in the error for a directory that another process has open.
var ErrInUse = errors.New("another railyardd is using")

// boltStore has a file each for nodes, plans and leases. bbolt has one writer per
// file, so a plan never waits behind the registrations of a cluster that boots.
type boltStore struct {
	*boltNodes
	*boltPlans
	*boltLeases
	close func() error
}

// OpenBolt opens the store in a directory, which it makes if need be. Only one
// process can have it open. If any file is damaged or from a newer release, none is touched.
func OpenBolt(dir string, retention Retention) (_ Store, err error) {
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()

	if exists(filepath.Join(dir, restoringFile)) {
		return nil, fault.BadInput.Errorf("a restore into %s was cut off; run 'railyardd restore' again", dir)
	}
	nodes, plans, leases := &boltNodes{}, &boltPlans{}, &boltLeases{}
	plans.ledger.Retention, leases.index.Ended.Retention = retention, retention
	nodesFile, plansFile, leasesFile := nodes.describe(dir), plans.describe(dir), leases.describe(dir)
	if err := errors.Join(nodesFile.verify(), plansFile.verify(), leasesFile.verify()); err != nil {
		return nil, err
	}
	files := []*boltFile{nodesFile, plansFile, leasesFile}
	for i, file := range files {
		if err := file.open(); err != nil {
			for _, opened := range files[:i] {
				opened.db.Close()
			}
			return nil, err
		}
	}
	nodes.start(nodesFile)
	plans.start(plansFile)
	leases.start(leasesFile)
	return &boltStore{nodes, plans, leases, sync.OnceValue(func() error {
		return errors.Join(nodes.stop(), plans.stop(), leases.stop(), lock.Close())
	})}, nil
}

func (s *boltStore) Close() error { return s.close() }

// Ping has nothing to ask, as the nodes are in memory.
func (*boltStore) Ping(context.Context) error { return nil }

func (s *boltStore) Snapshot(context.Context) (*Snapshot, error) {
	s.listing.Lock()
	defer s.listing.Unlock()
	s.indexing.RLock()
	defer s.indexing.RUnlock()
	return &Snapshot{Records: s.All(), Plans: s.ledger.All(), Leases: s.index.IDs(), Read: s.read}, nil
}

func (s *boltStore) read(_ context.Context, section Section, id string) ([]byte, error) {
	if section == Leases {
		return s.boltLeases.file.get(section, id)
	}
	return s.boltPlans.file.get(section, id)
}

// HasBolt reports whether a directory has a store in it, which OpenBolt would otherwise make.
func HasBolt(dir string) bool {
	return slices.ContainsFunc([]string{nodesFileName, plansFileName, leasesFileName}, func(name string) bool { return exists(filepath.Join(dir, name)) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func lockDirectory(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fault.Unavailable.Errorf("cannot make the data directory: %w; name one that this user may write", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	lock := flock.New(filepath.Join(dir, "lock"))
	_, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fault.Unavailable.Errorf("%w %s; stop it, or give this one a data directory of its own", ErrInUse, dir)
	case err != nil:
		return nil, fault.Unavailable.Errorf("cannot lock the data directory: %w; name a local one that this user may write", err)
	}
	return lock, nil
}
