package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
)

func TestDoctorOnASavedTree(t *testing.T) {
	tree := sysfstest.Example(t, "four-socket-dual-rail.xml")
	doctor := func(root string) (int, string) {
		var output strings.Builder
		status := Run(t.Context(), []string{"doctor", "--root", root, "--site", os.DevNull, "--format", "json"}, nil, &output, &output)
		return status, output.String()
	}
	tree.Write("proc/meminfo", "MemTotal:       32817152 kB")
	tree.Write("proc/sys/kernel/yama/ptrace_scope", "1")
	tree.Write("sys/module/mlx4_core/parameters/log_num_mtt", "23")
	tree.Write("sys/module/mlx4_core/parameters/log_mtts_per_seg", "1")
	if status, output := doctor(tree.Root); status != 0 || strings.Contains(output, `"warn"`) || !strings.Contains(output, "can register 64 GiB") {
		t.Errorf("healthy: status %d, %s", status, output)
	}

	tree.Write("sys/module/mlx4_core/parameters/log_num_mtt", "20")
	tree.WritePort("mlx4_1:2", "rate", "14 Gb/sec (1X FDR)")
	tree.Write("dev/knem", "")
	if err := os.Chmod(filepath.Join(tree.Root, "dev/knem"), 0o600); err != nil {
		t.Fatal(err)
	}
	status, output := doctor(tree.Root)
	for _, want := range []string{"options mlx4_core log_num_mtt=23 log_mtts_per_seg=1", "mlx4_1:2 runs on one lane", "/dev/knem has mode 0600", "ptrace_scope is 1"} {
		if status != int(cmdline.Failed) || !strings.Contains(output, want) {
			t.Errorf("want status 1 and %q; got %d, %s", want, status, output)
		}
	}
}
