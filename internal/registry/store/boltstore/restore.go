package boltstore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Restore makes a store of the entries, in a directory that has no store or an empty one.
// If it fails it leaves none; if it is killed, Open refuses the directory until it is run again.
func Restore(ctx context.Context, dir string, entries store.Entries) error {
	lock, err := lockDirectory(dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	d, marker := newDirectory(dir), filepath.Join(dir, restoringFile)
	if !exists(marker) {
		if err := d.each((*file).verify); err != nil {
			return err
		}
		if !d.index.IsEmpty() {
			return fault.Unsatisfiable.Errorf("%s is not empty, and a restore would mix two stores; move it away, or name another directory", dir)
		}
	}
	if err := errors.Join(os.WriteFile(marker, nil, 0o600), syncDirectory(dir)); err != nil {
		return fault.Unavailable.Errorf("cannot restore: %w; check the directory's space and permissions", err)
	}
	if err = d.fill(ctx, entries); err != nil {
		if left := d.each((*file).remove); left != nil {
			return errors.Join(err, left)
		}
	}
	return errors.Join(err, giveToOwner(dir, lock.Path(), d.files[0].path, d.files[1].path, d.files[2].path), syncDirectory(dir), os.Remove(marker), syncDirectory(dir))
}

// fill replaces the files with new ones that hold the entries.
func (d *directory) fill(ctx context.Context, entries store.Entries) error {
	if err := d.each((*file).remove); err != nil {
		return err
	}
	defer d.each((*file).close) //nolint:errcheck // Each commit has been synced.
	if err := d.each((*file).open); err != nil {
		return err
	}
	return store.Fill(ctx, d.Commit, entries)
}

func (f *file) remove() error {
	if err := os.Remove(f.path); !errors.Is(err, fs.ErrNotExist) {
		return err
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
