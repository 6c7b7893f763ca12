package sysfs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// FuzzAnyOneFile puts any text in any one file of a saved tree.
func FuzzAnyOneFile(f *testing.F) {
	root := sysfstest.Example(f, registrytest.DualRail).Root
	var files []string
	testenv.Must(f, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	}))
	for i, text := range []string{"", "-1", "0-16383", "4: ACTIVE", "1e999 Gb/sec", "10 21", "ffffffff,ffffffff"} {
		f.Add(uint16(len(files)-1-7*i), text)
	}
	f.Fuzz(func(t *testing.T, which uint16, text string) {
		path := files[int(which)%len(files)]
		original, err := os.ReadFile(path)
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(path, []byte(text), 0))
		machine, err := sysfs.Read(root)
		testenv.Must(t, os.WriteFile(path, original, 0))
		if err == nil {
			testenv.Must(t, machine.Validate())
		}
	})
}
