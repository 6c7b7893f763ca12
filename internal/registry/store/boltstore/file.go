package boltstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	metaBucket = "meta"
	formatKey  = "format"
)

// file is one bbolt file with a format version, and a bucket for each of its sections.
type file struct {
	path     string
	sections []store.Section
	// ifMoved says what comes of starting without the file.
	ifMoved string
	index   *store.Index
	db      *bolt.DB

	queueing sync.Mutex
	queue    []*request
	// writing is held from a commit's check of its guards until the index has its entries.
	writing *semaphore.Weighted
	// inDoubt is why a commit that failed may yet be in the file.
	inDoubt error
}

// open opens the file for writing, and makes it first if need be.
func (f *file) open() error {
	_, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = f.create()
	}
	if err == nil {
		f.db, err = bolt.Open(f.path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType})
	}
	return f.writeError(err)
}

func (f *file) close() error {
	if f.db == nil {
		return nil
	}
	return f.db.Close()
}

// create makes the file under another name, so that a crash cannot leave half of one, which would count as damage.
func (f *file) create() error {
	draft := f.path + ".new"
	defer os.Remove(draft)
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, section := range f.sections {
			if _, err := tx.CreateBucket([]byte(section)); err != nil {
				return err
			}
		}
		return stampFormat(tx)
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, f.path); err != nil {
		return err
	}
	return syncDirectory(filepath.Dir(f.path))
}

func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// guard turns a panic into an error, as bbolt panics or faults on a bad page.
func guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return work()
}

func (f *file) writeError(err error) error {
	if err == nil {
		return nil
	}
	return fault.Unavailable.Errorf("the server cannot write %s: %w; check its disk's space and permissions", f.path, err)
}

// stampFormat makes older releases refuse the file once this one has written to it.
func stampFormat(tx *bolt.Tx) error {
	if formatOf(tx) == store.FormatVersion {
		return nil
	}
	meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err != nil {
		return err
	}
	return meta.Put([]byte(formatKey), []byte(strconv.Itoa(store.FormatVersion)))
}
