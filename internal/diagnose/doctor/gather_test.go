package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWatchComparesWithTheLastRun(t *testing.T) {
	node := healthyNode()
	tree := sysfstest.New(t, &topology.Machine{Node: node})
	watch := Watch{Interval: time.Millisecond, File: filepath.Join(t.TempDir(), "counters.json")}
	for _, step := range []struct {
		counter, value string
		want           Status
	}{
		{"symbol_error", "3", Skipped},
		{"symbol_error", "5", Warn},
		{"port_xmit_discards", "900", Skipped},
	} {
		tree.WritePort("mlx5_0:1", "counters/"+step.counter, step.value)
		counters, err := watch.Counters(t.Context(), tree.Root, node)
		if err != nil {
			t.Fatal(err)
		}
		if got := errorCounters(&Subject{Counters: counters}, node); got.Status != step.want {
			t.Errorf("%+v: got %+v", step, got)
		}
	}
}

func TestWatchKeepsAFileThatIsNotItsOwn(t *testing.T) {
	const text = `{"notes": "mine"}`
	file := write(t, t.TempDir(), "notes.json", text)
	_, err := Watch{File: file}.Counters(t.Context(), t.TempDir(), healthyNode())
	if after, _ := os.ReadFile(file); !errors.Is(err, fault.BadInput) || string(after) != text {
		t.Errorf("got %v, and the file holds %s", err, after)
	}
}

func TestSlurmHooksAreFound(t *testing.T) {
	dir := t.TempDir()
	ours, theirs := write(t, dir, "ours", "exec railyard slurm task-prolog\n"), write(t, dir, "theirs", "echo export A=1\n")
	for config, want := range map[string]bool{
		"taskprolog = " + ours + " # ports\r\n": true,
		"#TaskProlog=" + ours + "\n":            false,
		"TaskProlog=" + theirs:                  false,
	} {
		var system System
		if system.readSlurm(dir, "", write(t, dir, "slurm.conf", config)); system.SlurmHooks != want {
			t.Errorf("%q: got %v", config, system.SlurmHooks)
		}
	}
}

func TestLiveSystemKnowsItsMemory(t *testing.T) {
	system, err := ReadSystem("/", &topology.Node{})
	if err != nil || system.RAM == 0 || system.PageSize != uint64(os.Getpagesize()) || system.Lockable == nil {
		t.Errorf("got %+v, %v", system, err)
	}
}

func TestAskBuildOfTheInstalledOpenMPI(t *testing.T) {
	build := AskBuild(t.Context(), testenv.Program(t, "ompi_info", "openmpi-bin"))
	if build == nil || !build.selects("btl", "self") || build.has("btl", "no-such") {
		t.Fatalf("got %+v", build)
	}
	if _, err := ParseQueues(string((MPI{Build: build}).receiveQueues())); err != nil {
		t.Error(err)
	}
}

func TestAskBuildGivesUpOnAProgramThatHangs(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if build := AskBuild(ctx, write(t, t.TempDir(), "ompi_info", "#!/bin/sh\necho mca:btl:self:version:1\nexec sleep 3600\n")); build != nil {
		t.Errorf("got %+v", build)
	}
}

// The exports come from machines in service, so only one whose every port is down may fail.
func TestRealMachines(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Topologies(t), "real", "*.xml"))
	if len(paths) == 0 {
		t.Fatal("no exports")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		machine, err := hwloc.Parse(data)
		if err != nil {
			t.Fatal(err)
		}
		host := topology.Host{Name: "n1", Topology: machine.Node, Addresses: machine.Addresses}
		for _, result := range Examine(&Subject{Hosts: []topology.Host{host}, Ranks: 1024}).Checks {
			if result.Status == Fail && len(inUse(machine.Node)) > 0 || strings.Contains(result.Detail+result.Fix, "%!") {
				t.Errorf("%s: %+v", filepath.Base(path), result)
			}
		}
	}
}
