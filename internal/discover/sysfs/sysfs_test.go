package sysfs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/truth"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const dualRail = "four-socket-dual-rail.xml"

func read(t testing.TB, root string) *topology.Machine {
	t.Helper()
	machine, err := sysfs.Read(root)
	if err != nil {
		t.Fatal(err)
	}
	return machine
}

func parse(t testing.TB, path string) *topology.Machine {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	machine, err := hwloc.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return machine
}

func wantEqual[T any](t *testing.T, want, got T, options ...cmp.Option) {
	t.Helper()
	options = append(options, cmpopts.EquateEmpty(), cmpopts.EquateComparable(topology.Fabric{}))
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// unpack returns the folder that holds an archive's sys.
func unpack(t *testing.T, archive string) string {
	t.Helper()
	dir := t.TempDir()
	// Memory blocks are most of a large machine's entries.
	if out, err := exec.Command(testenv.Program(t, "tar", "tar"), "-xf", archive, "-C", dir, "--exclude=memory[0-9]*").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if inner, _ := filepath.Glob(dir + "/*/sys"); len(inner) == 1 && filepath.Base(filepath.Dir(inner[0])) != "proc" {
		return filepath.Dir(inner[0])
	}
	return dir
}

func savedTree(t *testing.T, name string) string {
	t.Helper()
	archives, _ := filepath.Glob(filepath.Join(testenv.Topologies(t), "sysfs", name+".tar.*"))
	if len(archives) != 1 {
		t.Fatalf("found %d archives of %s", len(archives), name)
	}
	return unpack(t, archives[0])
}

func TestSavedTreesAgreeWithLibhwloc(t *testing.T) {
	for _, name := range []string{"dcs8000", "r910"} {
		t.Run(name, func(t *testing.T) {
			truth.Check(t, read(t, savedTree(t, name)).Node, filepath.Join(testenv.Topologies(t), "sysfs", name+".json"))
		})
	}
}

func TestExamplesSurviveATripThroughSysfs(t *testing.T) {
	for _, name := range []string{dualRail, "four-socket-unknown-locality.xml", "eight-rail-gpu.xml"} {
		t.Run(name, func(t *testing.T) {
			want := parse(t, testenv.Example(name))
			wantEqual(t, want, read(t, sysfstest.New(t, want).Root))
		})
	}
}

// exportedBy returns what lstopo sees under a root.
func exportedBy(t *testing.T, root string) *topology.Node {
	t.Helper()
	file := filepath.Join(t.TempDir(), "node.xml")
	lstopo := exec.Command(testenv.Program(t, "lstopo-no-graphics", "hwloc-nox"), "--disallowed", "--of", "xml", file)
	if root != "/" {
		lstopo.Args = append(lstopo.Args, "--if", "fsroot", "--input", root)
	}
	if out, err := lstopo.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return parse(t, file).Node
}

// onlySysfsKnows leaves out what no export states.
func onlySysfsKnows() cmp.Option {
	return cmp.Options{
		cmpopts.IgnoreFields(topology.Node{}, "IOUnknown"),
		cmpopts.IgnoreFields(topology.Card{}, "CapableLink"),
		cmpopts.IgnoreFields(topology.Port{}, "Rate", "Fabric", "Driver"),
	}
}

func TestThisMachineAgreesWithLstopo(t *testing.T) {
	want, got := exportedBy(t, "/"), read(t, "/").Node
	// lstopo does not see software devices.
	if len(want.Cards) != len(got.Cards) {
		want.Cards, got.Cards = nil, nil
	}
	wantEqual(t, want, got, onlySysfsKnows())
}

func TestSavedTreesAgreeWithLstopo(t *testing.T) {
	for _, name := range []string{"dcs8000", "r910"} {
		t.Run(name, func(t *testing.T) {
			root := savedTree(t, name)
			wantEqual(t, exportedBy(t, root), read(t, root).Node, onlySysfsKnows())
		})
	}
}

func TestGPUMemoryIsNodesWithoutCPUs(t *testing.T) {
	root := savedTree(t, "power9-gpumem")
	want, got := exportedBy(t, root), read(t, root).Node
	// hwloc 2 hides these nodes.
	for id := 250; id <= 255; id++ {
		want.NUMA = append(want.NUMA, topology.NUMANode{ID: id})
	}
	wantEqual(t, want, got, onlySysfsKnows(), cmpopts.IgnoreFields(topology.Node{}, "Latency"))
	wantEqual(t, []int{40, 10, 80, 80, 80, 80, 80, 80}, got.Latency[1])
}
