package sysfs

import (
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
)

func TestCgroupCPUs(t *testing.T) {
	saved := sysfstest.Example(t, "four-socket-dual-rail.xml")
	saved.Write("sys/fs/cgroup/cpuset.cpus.effective", "0-47")
	saved.Write("sys/fs/cgroup/job/cpuset.cpus.effective", "2-5")
	saved.Write("sys/fs/cgroup/cpuset/cpuset.effective_cpus", "7")
	saved.Write("sys/fs/cgroup/cpuset/job/cpuset.effective_cpus", "8-9")
	tree, err := openTree(saved.Root)
	if err != nil {
		t.Fatal(err)
	}
	defer tree.close()
	for groups, want := range map[string]string{
		"0::/job/step/task":      "2-5",
		"0::/../other":           "0-47",
		"3:cpuset:/job\n0::/job": "8-9",
		"0::/job\n3:cpuset:/job": "8-9",
		"3:cpuset:/container/1":  "7",
		"4:memory:/job":          "",
	} {
		saved.Write(cgroupFile, groups)
		if got := tree.cgroupCPUs().String(); got != want {
			t.Errorf("%q: got %q, want %q", groups, got, want)
		}
	}
}
