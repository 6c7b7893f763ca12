package sysfs_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	cpus  = "sys/devices/system/cpu"
	nodes = "sys/devices/system/node"
)

// withoutCPUs is a card near CPUs 2 and 3, in a tree that says nothing of CPUs or NUMA nodes.
func withoutCPUs(t *testing.T) *sysfstest.Tree {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	tree.Remove("sys/devices/system")
	return tree
}

// readBothWays also checks that a capture holds all that the answer rests on.
func readBothWays(t *testing.T, tree *sysfstest.Tree) (*topology.Node, *sysfs.Settings) {
	t.Helper()
	saved := filepath.Join(t.TempDir(), "capture")
	if err := sysfs.Capture(tree.Root, saved); err != nil {
		t.Fatal(err)
	}
	node := read(t, tree.Root).Node
	wantEqual(t, node, read(t, saved).Node)
	settings, errTree := sysfs.ReadSettings(tree.Root, node)
	captured, errSaved := sysfs.ReadSettings(saved, node)
	if err := errors.Join(errTree, errSaved); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, settings, captured)
	return node, settings
}

func TestAnyOneAccountOfTheCPUsIsEnough(t *testing.T) {
	type paths struct{ cpu, node, cpuInNode, nodeInCPU, list string }
	for name, describe := range map[string]func(*sysfstest.Tree, paths) (cpuDir string){
		"lists":            func(tree *sysfstest.Tree, p paths) string { tree.Write(p.node+"/cpulist", p.list); return p.cpu },
		"links from nodes": func(tree *sysfstest.Tree, p paths) string { tree.Link(p.cpuInNode, p.cpu); return p.cpu },
		"links from CPUs":  func(tree *sysfstest.Tree, p paths) string { tree.Link(p.nodeInCPU, p.node); return p.cpu },
		"followed links":   func(_ *sysfstest.Tree, p paths) string { return p.cpuInNode },
		"one garbled list": func(tree *sysfstest.Tree, p paths) string {
			tree.Write(p.node+"/cpulist", strings.Replace(p.list, "2-3", "?", 1))
			return p.cpu
		},
	} {
		t.Run(name, func(t *testing.T) {
			// One socket of two NUMA nodes, which number their cores alike.
			tree := withoutCPUs(t)
			for cpu := range 8 {
				id := cpu % 4 / 2
				p := paths{cpu: fmt.Sprint(cpus, "/cpu", cpu), node: fmt.Sprint(nodes, "/node", id), list: []string{"0-1,4-5", "2-3,6-7"}[id]}
				p.cpuInNode, p.nodeInCPU = fmt.Sprint(p.node, "/cpu", cpu), fmt.Sprint(p.cpu, "/node", id)
				dir := describe(tree, p)
				tree.Write(dir+"/topology/physical_package_id", "0")
				tree.Write(dir+"/topology/core_id", fmt.Sprint(cpu%2))
			}
			node, _ := readBothWays(t, tree)
			wantEqual(t, "[0-7] [0,4 1,5 2,6 3,7] [{0 0-1,4-5 [0]} {1 2-3,6-7 [0]}] [1]", fmt.Sprint(node.Sockets, node.Cores, node.NUMA, node.Cards[0].NUMA))
		})
	}
}

func TestNodesThatDoNotTellTheirCPUs(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	tree.Remove(nodes + "/node0/cpulist")
	tree.Remove(nodes + "/node1/cpulist")
	if _, err := sysfs.Read(tree.Root); !errors.Is(err, fault.BadInput) || !strings.Contains(err.Error(), "node0/cpulist") {
		t.Errorf("got %v", err)
	}
}

func TestNodesLeftOutOfTheCopyMakeNoCardLocal(t *testing.T) {
	for _, missing := range []string{"numa_node", "local_cpulist"} {
		tree := sysfstest.New(t, withPorts(infiniBand("a")))
		tree.Remove(nodes)
		tree.Remove(function + "/" + missing)
		wantEqual(t, false, read(t, tree.Root).Node.Cards[0].LocalityKnown())
	}
}

func TestDeviceAsAPlainFolder(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	tree.Remove("sys/class/infiniband/a")
	tree.Write("sys/class/infiniband/b/device/local_cpulist", "2-3")
	tree.Write("sys/class/infiniband/c/device/uevent", "PCI_SLOT_NAME=0000:01:00.0\r\nDRIVER=mlx4_core")
	node, _ := readBothWays(t, tree)
	wantEqual(t, []topology.Attachment{{PCI: "0000:01:00.0"}, {NUMA: []int{1}}}, []topology.Attachment{node.Cards[0].Attachment, node.Cards[1].Attachment})
}

func TestHalfAState(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	for files, want := range map[[2]string]topology.PortState{
		{"DOWN", "5: LinkUp"}: topology.Down,
		{"ACTIVE", ""}:        topology.Active,
		{"2", ""}:             topology.Init,
		{"", "2: Polling"}:    topology.Down,
		{"?", "5: LinkUp"}:    topology.StateUnknown,
	} {
		tree.WritePort("a:1", "state", files[0])
		tree.WritePort("a:1", "phys_state", files[1])
		wantEqual(t, want, read(t, tree.Root).Node.Ports()[0].State)
	}
}

func TestRepresentorsAreNoPorts(t *testing.T) {
	tree := sysfstest.New(t, withPorts(roce("a", "eth0"), roce("b", "eth1")))
	for number := 2; number <= 5; number++ {
		dir := fmt.Sprint("sys/class/infiniband/a/ports/", number)
		tree.Write(dir+"/state", "4: ACTIVE")
		tree.Write(dir+"/link_layer", "Ethernet")
		tree.Write(dir+"/gids/0", "0000:0000:0000:0000:0000:0000:0000:0000")
	}
	for _, index := range []string{"0", "1"} {
		tree.WritePort("a:1", "gids/"+index, "0000:0000:0000:0000:0000:0000:0000:0000")
	}
	wantEqual(t, "b:1", read(t, tree.Root).Node.PortList())
	tree.WritePort("a:1", "gids/0", "fe80:0000:0000:0000:0202:c9ff:fe00:0001")
	wantEqual(t, "a:1, b:1", read(t, tree.Root).Node.PortList())
}

func TestMemoryOfACopyWithoutProc(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	for id, want := range []uint64{0, 32 << 30} {
		tree.Write(fmt.Sprintf("%s/node%d/meminfo", nodes, id), fmt.Sprintf("\nNode %d MemTotal:  16777216 kB\nNode %[1]d MemFree: 1 kB", id))
		_, settings := readBothWays(t, tree)
		wantEqual(t, want, settings.RAM)
	}
}

func TestMLX4ParametersCountOnlyForItsCards(t *testing.T) {
	for _, c := range []struct {
		device, driver string
		counts         bool
	}{
		{"ibp65s0", "mlx4_core", true},
		{"ibp65s0", "mlx5_core", false},
		{"ibp65s0", "", true},
		{"mlx5_0", "", false},
	} {
		tree := sysfstest.New(t, withPorts(infiniBand(c.device)))
		tree.Write("sys/module/mlx4_core/parameters/log_num_mtt", "20")
		tree.Remove(function + "/driver")
		tree.Remove(function + "/device")
		if c.driver != "" {
			tree.Link(function+"/driver", "sys/bus/pci/drivers/"+c.driver)
		}
		if _, settings := readBothWays(t, tree); (settings.MLX4 != nil) != c.counts {
			t.Errorf("%+v: got %v", c, settings.MLX4)
		}
	}
}

func TestCardsWithoutAnRDMADevice(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	const bus = "sys/bus/pci/devices/0000:"
	for _, address := range []string{"41:00.1", "81:00.0", "82:00.0", "83:00.1"} {
		tree.Write(bus+address+"/class", "0x020700")
	}
	tree.Write(bus+"84:00.0/class", "0x020000")
	tree.Link(bus+"82:00.0/driver", "sys/bus/pci/drivers/vfio-pci")
	tree.Link(bus+"81:00.0/driver", "sys/bus/pci/drivers/mlx5_core")
	tree.Link(bus+"83:00.1/physfn", function)
	_, settings := readBothWays(t, tree)
	wantEqual(t, []string{"0000:81:00.0 under mlx5_core"}, settings.Driverless)
}
