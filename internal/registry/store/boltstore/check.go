package boltstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"strconv"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// verify checks and loads the file, if there is one, without a way to write to it.
func (f *file) verify() error {
	err := guard(f.load)
	_, isWorded := errors.AsType[fault.Kind](err)
	_, isSystem := errors.AsType[*fs.PathError](err)
	switch {
	case isWorded:
		return err
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return fault.Unavailable.Errorf("another program has %s open; stop it first", f.path)
	case isSystem:
		return fault.Unavailable.Errorf("cannot read the store: %w; check the file's owner and its disk", err)
	}
	return fault.BadInput.Errorf("%s is damaged (%w) and was left as it is; restore a backup into an empty directory, or move it away and %s", f.path, err, f.ifMoved)
}

func (f *file) load() error {
	info, err := os.Stat(f.path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return errors.New("it is empty")
	}
	db, err := bolt.Open(f.path, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return errors.New("it is cut short")
		}
		if err := cmp.Or(checkCommitHeaders(db), checkPages(f.path)); err != nil {
			return err
		}
		if version := formatOf(tx); version < 1 {
			return errors.New("it has no format version")
		} else if version > store.FormatVersion {
			return store.NewerFormat(f.path, version)
		}
		for _, section := range f.sections {
			if err := f.loadSection(tx, section); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkCommitHeaders wants the headers of the last two commits, on the file's first two pages, both sound.
// If one is bad bbolt takes the other and tells no one, which could lose a change that was acknowledged.
func checkCommitHeaders(db *bolt.DB) error {
	const start, end = 16, 72 // The header's 64-bit FNV-1a follows it.
	raw, err := os.Open(db.Path())
	if err != nil {
		return err
	}
	defer raw.Close()
	for page := range 2 {
		data, sum := make([]byte, end+8), fnv.New64a()
		_, err := raw.ReadAt(data, int64(page*db.Info().PageSize))
		if sum.Write(data[start:end]); err != nil || sum.Sum64() != binary.NativeEndian.Uint64(data[end:]) {
			return errors.New("the header of one of its last two commits has a wrong checksum")
		}
	}
	return nil
}

// formatOf is 0 for a file without a format version.
func formatOf(tx *bolt.Tx) (version int) {
	if meta := tx.Bucket([]byte(metaBucket)); meta != nil {
		version, _ = strconv.Atoi(string(meta.Get([]byte(formatKey))))
	}
	return version
}

func (f *file) loadSection(tx *bolt.Tx, section store.Section) error {
	bucket := tx.Bucket([]byte(section))
	if bucket == nil && section == store.Heard { // Earlier releases made none.
		return nil
	} else if bucket == nil {
		return fmt.Errorf("it has no %s", section)
	}
	var found uint64
	err := bucket.ForEach(func(key, sealed []byte) error {
		found++
		if len(key) > bolt.MaxKeySize || int64(len(sealed)) > tx.Size() {
			return fmt.Errorf("one of its %s has an impossible length", section)
		}
		entry, err := unseal(section, key, sealed)
		if err != nil {
			return err
		}
		entry.Version = int64(tx.ID())
		return f.index.Apply(entry)
	})
	if err == nil && found < bucket.Sequence() {
		return fmt.Errorf("it has only %d of its %d %s", found, bucket.Sequence(), section)
	}
	return err
}

func unseal(section store.Section, key, sealed []byte) (store.Entry, error) {
	value, err := store.Unseal(string(key), sealed)
	if err != nil {
		err = fmt.Errorf("%.64q in its %s: %w", key, section, err)
	}
	return store.Entry{Section: section, Key: string(key), Value: value}, err
}
