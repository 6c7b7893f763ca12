package sysfs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestBoard(t *testing.T) {
	t.Setenv("GHW_CHROOT", "/absent")
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	node := read(t, tree.Root).Node
	wantEqual(t, topology.Board{}, sysfs.ReadBoard(tree.Root, node))

	tree.Link("sys/class/dmi/id", "sys/devices/virtual/dmi/id")
	tree.Write("sys/devices/virtual/dmi/id/product_name", "PowerEdge  R910\x1b\xff")
	tree.Write("sys/devices/virtual/dmi/id/bios_version", "2.10.0")
	for id := range 2 {
		tree.Write(fmt.Sprintf("%s/node%d/meminfo", nodes, id), fmt.Sprintf("MemTotal\nNode %d MemTotal: %d kB", id, 1024*id))
	}
	want := topology.Board{Product: "PowerEdge R910", BIOS: "2.10.0", Memory: []uint64{0, 1 << 20}}
	wantEqual(t, want, sysfs.ReadBoard(tree.Root, node))
	wantEqual(t, want, sysfs.ReadBoard(checkCapture(t, tree.Root), node))
}

func TestGHWStaysInASavedTree(t *testing.T) {
	tree, outside := sysfstest.New(t, withPorts(infiniBand("a"))), filepath.Join(t.TempDir(), "name")
	dmi := filepath.Join(tree.Root, "sys/class/dmi/id")
	testenv.Must(t, os.MkdirAll(dmi, 0o755))
	testenv.Must(t, os.WriteFile(outside, []byte("outside"), 0o644))
	testenv.Must(t, os.Symlink(outside, dmi+"/product_name"))
	testenv.Must(t, syscall.Mkfifo(dmi+"/bios_version", 0o644))
	wantEqual(t, topology.Board{}, sysfs.ReadBoard(tree.Root, read(t, tree.Root).Node))
}
