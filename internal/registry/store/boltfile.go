package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	metaBucket = "meta"
	formatKey  = "format"
)

// boltFile is one bbolt file with a format version and a checksum on each value.
type boltFile struct {
	path    string
	buckets []bucket
	// ifMoved says what comes of starting without the file.
	ifMoved string
	db      *bolt.DB
	// inDoubt is why a commit that failed may yet be in the file. Only the one writer uses it.
	inDoubt error
}

// bucket names a bucket and says what to do with each of its entries at start-up.
type bucket struct {
	name Section
	load func(key string, value []byte) error
}

// open opens the file for writing, and makes it first if need be.
func (f *boltFile) open() error {
	_, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = f.create()
	}
	if err == nil {
		f.db, err = bolt.Open(f.path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType})
	}
	return f.writeError(err)
}

// create makes the file under another name, so that a crash cannot leave half of one, which would count as damage.
func (f *boltFile) create() error {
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
		for _, b := range f.buckets {
			if _, err := tx.CreateBucket([]byte(b.name)); err != nil {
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

// write makes one commit.
func (f *boltFile) write(change func(*bolt.Tx) error) error {
	if f.inDoubt != nil {
		return f.inDoubt
	}
	var id int
	err := guard(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			id = tx.ID()
			return errors.Join(stampFormat(tx), change(tx))
		})
	})
	// If only the last sync failed, the file is ahead of what is served, and further commits would build on the wrong one.
	if err != nil && f.latestCommit() == id {
		f.inDoubt = fault.Unavailable.Errorf("the server cannot tell whether a change reached %s: %w; check its disk, and restart it", f.path, err)
		return f.inDoubt
	}
	return f.writeError(err)
}

func (f *boltFile) latestCommit() int {
	tx, err := f.db.Begin(false)
	if err != nil {
		return -1
	}
	defer func() { _ = tx.Rollback() }() // It only read.
	return tx.ID()
}

// guard turns a panic into an error: bbolt panics or faults on a bad page, and a commit
// runs on a goroutine that the server's own recovery does not cover.
func guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return work()
}

func (f *boltFile) writeError(err error) error {
	if err == nil {
		return nil
	}
	return fault.Unavailable.Errorf("the server cannot write %s: %w; check its disk's space and permissions", f.path, err)
}

// view reads the latest commit.
func (f *boltFile) view(read func(*bolt.Tx) error) error {
	if err := guard(func() error { return f.db.View(read) }); err != nil {
		return fault.Unavailable.Errorf("the server cannot read %s: %w; check its disk", f.path, err)
	}
	return nil
}

// get returns a value, or nil.
func (f *boltFile) get(section Section, key string) (value []byte, err error) {
	err = f.view(func(tx *bolt.Tx) error {
		sealed := tx.Bucket([]byte(section)).Get([]byte(key))
		if sealed == nil {
			return nil
		}
		mapped, err := stored.Unseal(key, sealed)
		if err != nil {
			return fmt.Errorf("%.64q in its %s: %w", key, section, err)
		}
		value = bytes.Clone(mapped)
		return nil
	})
	return value, err
}

// put adds a checksum to the value, as bbolt has none on its data. It also counts the bucket's entries
// in its sequence number: damage to a page's own count would otherwise lose entries unnoticed.
// The first release did not count, so in its files the number is only a lower bound.
func put(tx *bolt.Tx, section Section, key string, value []byte) error {
	entries := tx.Bucket([]byte(section))
	if entries.Get([]byte(key)) == nil {
		if _, err := entries.NextSequence(); err != nil {
			return err
		}
	}
	return entries.Put([]byte(key), stored.Seal(key, value))
}

func remove(tx *bolt.Tx, section Section, key string) error {
	entries := tx.Bucket([]byte(section))
	if entries.Get([]byte(key)) == nil {
		return nil
	}
	return errors.Join(entries.SetSequence(max(entries.Sequence(), 1)-1), entries.Delete([]byte(key)))
}

// stampFormat makes older releases refuse the file once this one has written to it.
func stampFormat(tx *bolt.Tx) error {
	if formatOf(tx) == FormatVersion {
		return nil
	}
	meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err != nil {
		return err
	}
	return meta.Put([]byte(formatKey), []byte(strconv.Itoa(FormatVersion)))
}
