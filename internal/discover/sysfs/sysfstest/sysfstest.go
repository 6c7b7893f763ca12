// Package sysfstest writes the /sys and /proc of a made-up machine, for tests to read with --root.
//
// New writes a machine that is already modelled. Bare starts one that is then built device by device,
// with facts that the model does not keep, and that can be written as hwloc XML too.
package sysfstest

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Tree is a saved / that a test may change while it is being read.
type Tree struct {
	// Root is the folder to read.
	Root string
	t    T

	node *topology.Node
	// functions is by PCI address. The counts number what is added next.
	functions         map[string]*function
	buses, nics, gpus int
}

// T is the part of a test that a Tree needs.
type T interface {
	Helper()
	TempDir() string
	Fatal(...any)
}

// New writes the machine into a temporary folder. sysfs.Read gives it back,
// but for what no kernel keeps: Allowed, drains and site rules.
func New(t T, machine *topology.Machine) *Tree {
	t.Helper()
	tree := &Tree{Root: t.TempDir(), t: t, node: machine.Node, functions: map[string]*function{}}
	if machine.Hostname != "" {
		tree.Write("proc/sys/kernel/hostname", machine.Hostname)
	}
	tree.writeCPUs(machine.Node)
	tree.writeDevices(machine)
	return tree
}

const bareHostname = "n1"

// Bare writes a host without devices, with a NUMA node on each socket and the kernel's default settings.
func Bare(t T, sockets, coresEach int) *Tree {
	t.Helper()
	tree := New(t, &topology.Machine{Hostname: bareHostname, Node: machines.New(sockets, 1, coresEach)})
	for _, setting := range ipv4Settings {
		tree.SetIPv4(setting, 0)
	}
	return tree
}

// Example writes one of the sample machines, such as "four-socket-dual-rail.xml".
func Example(t T, name string) *Tree {
	t.Helper()
	data, err := os.ReadFile(testenv.Example(name))
	if err != nil {
		t.Fatal(err)
	}
	machine, err := hwloc.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return New(t, machine)
}

// Write sets a file, such as "proc/meminfo", to one value and a newline. A reader never sees half of it.
func (tree *Tree) Write(name, value string) {
	tree.t.Helper()
	file := tree.prepare(name)
	if _, err := os.Lstat(file); err != nil {
		tree.must(os.WriteFile(file, []byte(value+"\n"), 0o644))
		return
	}
	next := filepath.Join(tree.Root, ".next")
	tree.must(os.WriteFile(next, []byte(value+"\n"), 0o644))
	tree.must(os.Rename(next, file))
}

func (tree *Tree) appendLine(name, line string) {
	before, _ := os.ReadFile(filepath.Join(tree.Root, name))
	tree.Write(name, string(before)+line)
}

// Link makes name a relative link to target. Both are paths from the root.
func (tree *Tree) Link(name, target string) {
	tree.t.Helper()
	relative, err := filepath.Rel(path.Dir(name), target)
	tree.must(err)
	tree.Remove(name)
	tree.must(os.Symlink(relative, tree.prepare(name)))
}

// Remove deletes a file, a link or a folder.
func (tree *Tree) Remove(name string) {
	tree.t.Helper()
	tree.must(os.RemoveAll(filepath.Join(tree.Root, name)))
}

// WritePort sets a file of the port named device:number, such as "counters/symbol_error".
func (tree *Tree) WritePort(port, name, value string) {
	tree.t.Helper()
	device, number, _ := strings.Cut(port, ":")
	dir := path.Join("sys/class/infiniband", device, "ports", number)
	_, err := os.Stat(filepath.Join(tree.Root, dir))
	tree.must(err)
	tree.Write(path.Join(dir, name), value)
}

// SetState changes a port's state.
func (tree *Tree) SetState(port string, state topology.PortState) {
	tree.t.Helper()
	physical := "5: LinkUp"
	if state == topology.Down {
		physical = "2: Polling"
	}
	tree.WritePort(port, "phys_state", physical)
	tree.WritePort(port, "state", fmt.Sprintf("%d: %s", stateNumber(state), strings.ToUpper(string(state))))
}

func stateNumber(state topology.PortState) int {
	return slices.Index([]topology.PortState{topology.StateUnknown, topology.Down, topology.Init, topology.Armed, topology.Active}, state)
}

// SetRate changes a port's rate.
func (tree *Tree) SetRate(port string, rate topology.Speed) {
	tree.t.Helper()
	tree.WritePort(port, "rate", fmt.Sprintf("%g Gb/sec (4X)", float64(rate)))
}

func (tree *Tree) prepare(name string) string {
	tree.t.Helper()
	file := filepath.Join(tree.Root, name)
	tree.must(os.MkdirAll(filepath.Dir(file), 0o755))
	return file
}

func (tree *Tree) must(err error) {
	tree.t.Helper()
	if err != nil {
		tree.t.Fatal(err)
	}
}

func (tree *Tree) writeCPUs(node *topology.Node) {
	tree.Write("sys/devices/system/cpu/online", node.CPUs().String())
	forEach := func(groups []cpuset.Set, file string, value string) {
		for _, group := range groups {
			for cpu := range group.All() {
				tree.Write(fmt.Sprintf("sys/devices/system/cpu/cpu%d/%s", cpu, file), cmp.Or(value, group.String()))
			}
		}
	}
	forEach(node.Sockets, "topology/core_siblings_list", "")
	forEach(node.Cores, "topology/thread_siblings_list", "")
	forEach(node.L3Caches, "cache/index3/shared_cpu_list", "")
	forEach(node.L3Caches, "cache/index3/level", "3")
	for i, home := range node.Homes() {
		dir := fmt.Sprintf("sys/devices/system/node/node%d/", node.NUMA[i].ID)
		tree.Write(dir+"cpulist", home.String())
		if node.Latency != nil {
			tree.Write(dir+"distance", strings.Trim(fmt.Sprint(node.Latency[i]), "[]"))
		}
	}
}

// For returns the same tree for use within a subtest or a fuzz target.
func (tree *Tree) For(t T) *Tree {
	view := *tree
	view.t = t
	return &view
}
