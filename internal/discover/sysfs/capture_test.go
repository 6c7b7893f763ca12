package sysfs_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// checkCapture returns a capture of root, having checked that it reads like root.
func checkCapture(t *testing.T, root string, options ...cmp.Option) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "capture")
	if err := sysfs.Capture(root, dir); err != nil {
		t.Fatal(err)
	}
	type everything struct {
		Machine  *topology.Machine
		Settings *sysfs.Settings
		Counters map[string]sysfs.Counters
	}
	readAll := func(root string) everything {
		machine := read(t, root)
		settings, errSettings := sysfs.ReadSettings(root, machine.Node)
		counters, errCounters := sysfs.ReadLinkErrors(root, machine.Node)
		if err := errors.Join(errSettings, errCounters); err != nil {
			t.Fatal(err)
		}
		machine.Board = sysfs.ReadBoard(root, machine.Node)
		return everything{machine, settings, counters}
	}
	wantEqual(t, readAll(root), readAll(dir), options...)
	return dir
}

func TestCaptureOfThisMachine(t *testing.T) {
	checkCapture(t, "/", cmpopts.IgnoreTypes(sysfs.Counters{}), cmpopts.IgnoreFields(topology.Node{}, "Allowed"), cmpopts.IgnoreFields(sysfs.DeviceFile{}, "Group"))
}

func TestCaptureOfSavedTrees(t *testing.T) {
	for _, name := range []string{"dcs8000", "h100", "power9-gpumem"} {
		t.Run(name, func(t *testing.T) { checkCapture(t, savedTree(t, name)) })
	}
}

func TestCaptureKeepsWhatIsReadAndNothingPrivate(t *testing.T) {
	machine := withPorts(infiniBand("a"), roce("b", "eth0"))
	machine.Node.GPUs = []topology.GPU{
		{Attachment: topology.Attachment{PCI: "0000:42:00.0"}, Vendor: topology.AMD, Index: 1},
		{Attachment: topology.Attachment{PCI: "0000:43:00.0"}, Vendor: topology.AMD, Index: 0},
	}
	tree := sysfstest.New(t, machine)
	tree.WritePort("a:1", "counters/symbol_error", "3")
	tree.WritePort("a:1", "hw_counters/out_of_buffer", "8")
	tree.Write("proc/meminfo", "MemTotal: 1024 kB")
	tree.Write("proc/self/smaps", "00400000-00452000 r-xp /home/private/railyard\nKernelPageSize: 64 kB")
	tree.Write("proc/self/cgroup", "0::/private")
	tree.Write("proc/net/route", "private0\t0000A8C0\t00000000\t1\t0\t0\t0\t0000FFFF\neth0\t0000010A\t00000000\t1\t0\t0\t0\t0000FFFF")
	tree.Write("proc/sys/kernel/yama/ptrace_scope", "1")
	tree.Write("sys/module/mlx4_core/parameters/log_num_mtt", "23")
	tree.Write("sys/class/dmi/id/product_serial", "private")
	tree.Write("dev/knem", "private")
	dir := checkCapture(t, tree.Root)

	if data, _ := os.ReadFile(dir + "/sys/class/infiniband/a/ports/1/hw_counters/out_of_buffer"); string(data) != "8\n" {
		t.Errorf("a counter was saved as %q", data)
	}
	err := filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(name); err == nil && strings.Contains(entry.Name()+string(data), "private") {
			t.Errorf("%s holds %q", name, data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := sysfs.Capture(tree.Root, dir); !errors.Is(err, fault.Invalid) {
		t.Errorf("into a full folder, got %v", err)
	}
}
