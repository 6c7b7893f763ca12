package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// checkedBulk is how many bytes of a bulky bucket start-up reads.
const checkedBulk = 16 << 20

// newerFormat is the version of a file that this release cannot read.
type newerFormat int

func (v newerFormat) Error() string { return "format " + strconv.Itoa(int(v)) }

// verify reads the file, if there is one, without a way to write to it.
func (f *boltFile) verify() error {
	err := guard(f.load)
	version, isNewer := errors.AsType[newerFormat](err)
	_, isSystem := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return nil
	case isNewer:
		return fault.BadInput.Errorf("%s has %v, but this release reads up to format %d; run the newer railyardd that wrote it", f.path, version, FormatVersion)
	case errors.Is(err, bolterrors.ErrTimeout):
		return fault.Unavailable.Errorf("another program has %s open; stop it first", f.path)
	case isSystem:
		return fault.Unavailable.Errorf("cannot read the store: %w; check the file's owner and its disk", err)
	}
	return fault.BadInput.Errorf("%s is damaged (%w) and was left as it is; restore a backup into an empty directory, or move it away and %s", f.path, err, f.ifMoved)
}

func (f *boltFile) load() error {
	info, err := os.Stat(f.path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return errors.New("it is empty")
	}
	db, err := bolt.Open(f.path, 0, &bolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return errors.New("it is cut short")
		}
		if err := checkSkeleton(tx, f.buckets); err != nil {
			return err
		}
		if err := checkFormat(tx); err != nil {
			return err
		}
		whole := true
		for _, b := range f.buckets {
			all, err := b.loadAll(tx)
			if err != nil {
				return err
			}
			whole = whole && all
		}
		if !whole {
			return nil
		}
		return checkPages(tx)
	})
}

// checkPages runs bbolt's own check, which faults or runs for minutes on some kinds
// of damage, on a goroutine where that cannot be caught. Those are ruled out first.
func checkPages(tx *bolt.Tx) (err error) {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 0; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if id += page.OverflowCount; id >= pages {
			return fmt.Errorf("page %d runs past the end", page.ID)
		}
	}
	for problem := range tx.Check(bolt.WithKVStringer(unread{})) {
		err = cmp.Or(err, problem)
	}
	return err
}

// unread stands in for a key or value whose length may be the damage.
type unread struct{}

func (unread) KeyToString([]byte) string   { return "..." }
func (unread) ValueToString([]byte) string { return "..." }

func checkFormat(tx *bolt.Tx) error {
	var version int
	if meta := tx.Bucket([]byte(metaBucket)); meta != nil {
		version, _ = strconv.Atoi(string(meta.Get([]byte(formatKey))))
	}
	switch {
	case version < 1:
		return errors.New("it has no format version")
	case version > FormatVersion:
		return newerFormat(version)
	}
	return nil
}

// loadAll goes from the last key to the first, which for plans is newest first, and reports whether it got there.
func (b bucket) loadAll(tx *bolt.Tx) (all bool, err error) {
	entries := tx.Bucket([]byte(b.name))
	if entries == nil {
		return false, fmt.Errorf("it has no %s", b.name)
	}
	cursor, read := entries.Cursor(), 0
	for key, sealed := cursor.Last(); key != nil; key, sealed = cursor.Prev() {
		if b.bulky && read > checkedBulk {
			return false, nil
		}
		if len(key) > bolt.MaxKeySize || int64(len(sealed)) > tx.Size() {
			return false, fmt.Errorf("one of its %s has an impossible length", b.name)
		}
		read += len(sealed)
		value, err := stored.Unseal(string(key), sealed)
		if err == nil && entries.Get(key) == nil {
			err = errors.New("the index does not lead to it")
		}
		if err == nil && b.load != nil {
			err = b.load(string(key), value)
		}
		if err != nil {
			return false, fmt.Errorf("%.64q in its %s: %w", key, b.name, err)
		}
	}
	return true, nil
}
