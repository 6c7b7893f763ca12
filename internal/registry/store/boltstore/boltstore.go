// Package boltstore keeps a store in a directory of bbolt files, for one server.
package boltstore

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	// restoringFile is there for as long as the others may be half restored.
	restoringFile = "restoring"

	// lockWait lets a server that was just killed finish dying.
	lockWait = time.Second
	// heartbeatDelay bounds how much older than they are a crash can make port states look.
	heartbeatDelay = 5 * time.Minute
)

// ErrInUse is in the error for a directory that another process has open.
var ErrInUse = errors.New("another railyardd is using")

// directory is the store.Backend. It has a file each for nodes, plans and leases. bbolt has one
// writer per file, so a plan never waits behind the registrations of a cluster that boots.
type directory struct {
	files []*file
	index *store.Index
	lock  *flock.Flock
}

func newDirectory(dir string) *directory {
	index := store.NewIndex()
	in := func(name, ifMoved string, sections ...store.Section) *file {
		return &file{path: filepath.Join(dir, name), sections: sections, ifMoved: ifMoved, index: index, writing: semaphore.NewWeighted(1)}
	}
	return &directory{index: index, files: []*file{
		in("nodes.db", "register the nodes and their drains again", store.Topologies, store.Hosts, store.Heard),
		in("plans.db", "lose only past plans", store.PlanHeaders, store.Plans),
		in("leases.db", "lose only past jobs", store.HeldLeases, store.EndedLeases, store.Leases),
	}}
}

// Open opens the store in a directory, which it makes if need be. Only one
// process can have it open. If any file is damaged or from a newer release, none is touched.
func Open(dir string) (_ store.Backend, err error) {
	d := newDirectory(dir)
	if d.lock, err = lockDirectory(dir); err != nil {
		return nil, err
	}
	if exists(filepath.Join(dir, restoringFile)) {
		err = fault.BadInput.Errorf("a restore into %s was cut off; run 'railyardd restore' again", dir)
	} else if err = d.each((*file).verify); err == nil {
		err = d.each((*file).open)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// each does something to every file, and returns all the failures.
func (d *directory) each(do func(*file) error) (err error) {
	for _, f := range d.files {
		err = errors.Join(err, do(f))
	}
	return err
}

func (d *directory) fileOf(section store.Section) *file {
	return d.files[slices.IndexFunc(d.files, func(f *file) bool { return slices.Contains(f.sections, section) })]
}

func (d *directory) Close() error { return errors.Join(d.each((*file).close), d.lock.Close()) }

func (d *directory) Index() *store.Index { return d.index }

// CatchUp has nothing to wait for, as no other server writes here.
func (*directory) CatchUp(ctx context.Context) error { return ctx.Err() }

func (*directory) HeartbeatDelay(time.Duration) time.Duration { return heartbeatDelay }

func (d *directory) Commit(ctx context.Context, writes ...store.Write) (bool, error) {
	byFile := map[*file][]store.Write{}
	for _, write := range writes {
		f := d.fileOf(write.Entries[0].Section)
		byFile[f] = append(byFile[f], write)
	}
	for f, writes := range byFile {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		if done, err := f.commit(ctx, writes); !done {
			return false, err
		}
	}
	return true, nil
}

func (d *directory) Range(ctx context.Context, section store.Section, from, to string) (page []store.Entry, _ error) {
	f := d.fileOf(section)
	read := func(tx *bolt.Tx) error {
		cursor := tx.Bucket([]byte(section)).Cursor()
		for key, sealed := cursor.Seek([]byte(from)); key != nil && string(key) < to && len(page) < store.PageSize; key, sealed = cursor.Next() {
			entry, err := unseal(section, key, bytes.Clone(sealed))
			if err != nil {
				return err
			}
			page = append(page, entry)
		}
		return nil
	}
	if err := guard(func() error { return f.db.View(read) }); err != nil {
		return nil, fault.Unavailable.Errorf("the server cannot read %s: %w; check its disk", f.path, err)
	}
	return page, ctx.Err()
}

// Exists reports whether a directory has a store in it, which Open would otherwise make.
func Exists(dir string) bool {
	return slices.ContainsFunc(newDirectory(dir).files, func(f *file) bool { return exists(f.path) })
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
