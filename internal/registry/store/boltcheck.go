package store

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

	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// verify checks and loads the file, if there is one, without a way to write to it.
func (f *boltFile) verify() error {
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

func (f *boltFile) load() error {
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
		} else if version > FormatVersion {
			return NewerFormat(f.path, version)
		}
		for _, b := range f.buckets {
			if err := b.loadAll(tx); err != nil {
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
	file, err := os.Open(db.Path())
	if err != nil {
		return err
	}
	defer file.Close()
	for page := range 2 {
		data, sum := make([]byte, end+8), fnv.New64a()
		_, err := file.ReadAt(data, int64(page*db.Info().PageSize))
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

func (b bucket) loadAll(tx *bolt.Tx) error {
	entries := tx.Bucket([]byte(b.name))
	if entries == nil {
		return fmt.Errorf("it has no %s", b.name)
	}
	var found uint64
	err := entries.ForEach(func(key, sealed []byte) error {
		found++
		if len(key) > bolt.MaxKeySize || int64(len(sealed)) > tx.Size() {
			return fmt.Errorf("one of its %s has an impossible length", b.name)
		}
		value, err := stored.Unseal(string(key), sealed)
		if err == nil && b.load != nil {
			err = b.load(string(key), value)
		}
		if err != nil {
			return fmt.Errorf("%.64q in its %s: %s", key, b.name, err.Error())
		}
		return nil
	})
	if err == nil && found < entries.Sequence() {
		return fmt.Errorf("it has only %d of its %d %s", found, entries.Sequence(), b.name)
	}
	return err
}
