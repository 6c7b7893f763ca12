package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// restoreBatchBytes bounds a restore's commits, and so its memory.
const restoreBatchBytes = 8 << 20

// RestoreBolt makes a store of the entries, in a directory that has no store or an empty one.
// If it fails it leaves none; if it is killed, OpenBolt refuses the directory until it is run again.
func RestoreBolt(ctx context.Context, dir string, entries Entries) error {
	lock, err := lockDirectory(dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	files := []*boltFile{new(boltNodes).describe(dir), new(boltPlans).describe(dir), new(boltLeases).describe(dir)}
	marker := filepath.Join(dir, restoringFile)
	if !exists(marker) {
		if err := checkEmpty(dir, files); err != nil {
			return err
		}
	}
	if err := errors.Join(os.WriteFile(marker, nil, 0o600), syncDirectory(dir)); err != nil {
		return fault.Unavailable.Errorf("cannot restore: %w; check the directory's space and permissions", err)
	}
	if err = removeFiles(files); err == nil {
		err = fill(ctx, files, entries)
	}
	if err != nil {
		if left := removeFiles(files); left != nil {
			return errors.Join(err, left)
		}
	}
	return errors.Join(err, giveToOwner(dir, lock.Path(), files[0].path, files[1].path, files[2].path), syncDirectory(dir), os.Remove(marker), syncDirectory(dir))
}

func checkEmpty(dir string, files []*boltFile) error {
	empty := true
	for _, file := range files {
		for i := range file.buckets {
			file.buckets[i].load = func(string, []byte) error { empty = false; return nil }
		}
		if err := file.verify(); err != nil {
			return err
		}
	}
	if !empty {
		return fault.Unsatisfiable.Errorf("%s is not empty, and a restore would mix two stores; move it away, or name another directory", dir)
	}
	return nil
}

func removeFiles(files []*boltFile) error {
	for _, file := range files {
		if err := os.Remove(file.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func fill(ctx context.Context, files []*boltFile, entries Entries) error {
	for _, file := range files {
		if err := file.open(); err != nil {
			return err
		}
		defer file.db.Close()
	}
	batch, size := map[Section][]Entry{}, 0
	flush := func() error {
		for _, file := range files {
			if err := file.write(func(tx *bolt.Tx) error { return putAll(tx, file.buckets, batch) }); err != nil {
				return err
			}
		}
		clear(batch)
		size = 0
		return ctx.Err()
	}
	for entry, err := range entries {
		if err != nil {
			return err
		}
		batch[entry.Section] = append(batch[entry.Section], entry)
		if size += len(entry.Value); size > restoreBatchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

func putAll(tx *bolt.Tx, buckets []bucket, batch map[Section][]Entry) error {
	for _, b := range buckets {
		for _, entry := range batch[b.name] {
			if err := put(tx, b.name, entry.Key, entry.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// giveToOwner lets the server's own user open what root restored into its directory.
func giveToOwner(dir string, paths ...string) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	for _, path := range paths {
		if err := os.Lchown(path, int(owner.Uid), int(owner.Gid)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
