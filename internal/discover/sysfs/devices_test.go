package sysfs_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	rootPort = "sys/devices/pci0000:40/0000:40:01.0"
	function = rootPort + "/0000:41:00.0"
)

// withPorts returns two sockets of two CPUs, with one card on the second.
func withPorts(ports ...topology.Port) *topology.Machine {
	sockets := []cpuset.Set{cpuset.Of(0, 1), cpuset.Of(2, 3)}
	for i := range ports {
		ports[i].Number, ports[i].State = 1, topology.Active
		if ports[i].PCI == "" {
			ports[i].PCI = fmt.Sprintf("0000:41:00.%d", i)
		}
	}
	return &topology.Machine{Hostname: "n1", Node: &topology.Node{
		Sockets: sockets, Cores: []cpuset.Set{cpuset.Of(0), cpuset.Of(1), cpuset.Of(2), cpuset.Of(3)}, Allowed: cpuset.Range(0, 3),
		NUMA:    []topology.NUMANode{{ID: 0, CPUs: sockets[0], Sockets: []int{0}}, {ID: 1, CPUs: sockets[1], Sockets: []int{1}}},
		Latency: [][]int{{10, 21}, {22, 10}},
		Cards: []topology.Card{{
			Attachment: topology.Attachment{PCI: "0000:41:00.0", Bridges: []string{"pci0000:40", "0000:40:01.0"}, NUMA: []int{1}},
			Link:       126.03, CapableLink: 252.06, Ports: ports,
		}},
	}}
}

func infiniBand(device string) topology.Port {
	return topology.Port{Device: device, Driver: "mlx5_core", Rate: 100, Fabric: topology.Fabric{Network: topology.InfiniBand, SubnetPrefix: "fec0:0000:0000:0001", ManagerLID: 7}}
}

func roce(device, netdev string) topology.Port {
	return topology.Port{Device: device, Driver: "mlx5_core", Rate: 100, Netdev: netdev, Fabric: topology.Fabric{Network: topology.RoCE, IPSubnet: netip.MustParsePrefix("10.1.0.0/16")}}
}

func TestEveryKindOfPort(t *testing.T) {
	virtual := infiniBand("vf")
	virtual.PCI, virtual.Virtual = "0000:42:03.1", true
	ports := []topology.Port{infiniBand("ib"), roce("roce", "eth0")}
	for _, network := range []topology.Network{topology.OmniPath, topology.IWARP, topology.EFA, topology.USNIC} {
		ports = append(ports, topology.Port{Device: string(network), Driver: "its_own", Fabric: topology.Fabric{Network: network}})
	}
	want := withPorts(append(ports, virtual)...)
	wantEqual(t, want.Node, read(t, sysfstest.New(t, want).Root).Node)
}

func TestTheNarrowestLinkCounts(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	tree.Write(rootPort+"/current_link_speed", "5 GT/s")
	tree.Write(rootPort+"/current_link_width", "8")
	wantEqual(t, 32, read(t, tree.Root).Node.Cards[0].Link)
	tree.Write(function+"/current_link_speed", "Unknown")
	wantEqual(t, topology.UnknownSpeed, read(t, tree.Root).Node.Cards[0].Link)
}

func TestSoftwareDeviceIsWhereItsInterfaceIs(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	tree.Remove("sys/class/infiniband/a")
	tree.Write(function+"/virtio2/net/eth0/address", "52:54:00:00:00:01")
	tree.Link("sys/class/net/eth0", function+"/virtio2/net/eth0")
	tree.Link("sys/class/net/eth0.5", "sys/devices/virtual/net/eth0.5")
	tree.Link("sys/devices/virtual/net/eth0.5/lower_eth0", function+"/virtio2/net/eth0")
	for device, parent := range map[string]string{"rxe0": "eth0", "siw0": "eth0.5", "rxe1": "lo"} {
		dir := "sys/devices/virtual/infiniband/" + device
		tree.Link("sys/class/infiniband/"+device, dir)
		tree.Write(dir+"/parent", parent)
		tree.Write(dir+"/ports/1/link_layer", "Ethernet")
	}
	tree.Write("sys/class/infiniband/siw0/node_type", "4: RNIC")
	var got []string
	for _, port := range read(t, tree.Root).Node.Ports() {
		got = append(got, fmt.Sprint(port.Device, " ", port.Fabric.Network, " ", port.Netdev, " ", port.CardIndex, port.Card.NUMA))
	}
	wantEqual(t, []string{"rxe0 roce eth0 0 [1]", "siw0 iwarp eth0.5 0 [1]", "rxe1 roce lo 1 []"}, got)
}

func TestOneBrokenDeviceHidesNoOther(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a"), infiniBand("b")))
	tree.Link("sys/class/infiniband/dangling", "sys/devices/gone")
	tree.Link("sys/class/infiniband/loop", "sys/class/infiniband/loop")
	tree.Write("sys/class/infiniband/$(reboot)/ports/1/state", "4: ACTIVE")
	tree.WritePort("a:1", "rate", "NaN Gb/sec")
	tree.Remove("sys/class/infiniband/a/ports/1/state")
	if err := syscall.Mkfifo(filepath.Join(tree.Root, "sys/class/infiniband/a/ports/1/state"), 0o644); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, port := range read(t, tree.Root).Node.Ports() {
		got = append(got, fmt.Sprint(port.Device, " ", port.State, " ", port.Rate))
	}
	wantEqual(t, []string{"a unknown unknown", "b active 100 Gb/s"}, got)
}

func TestLinksStayUnderTheRoot(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	outside := sysfstest.New(t, withPorts(infiniBand("b")))
	link := func(name, target string) {
		tree.Remove(name)
		if err := os.Symlink(target, filepath.Join(tree.Root, name)); err != nil {
			t.Fatal(err)
		}
	}
	link("sys/class/infiniband/a", "/"+function+"/infiniband/a")
	link("sys/class/infiniband/b", outside.Root+"/sys/class/infiniband/b")
	link("sys/class/infiniband/c", strings.Repeat("../", 30)+outside.Root+"/sys/class/infiniband/b")
	link("proc/sys/kernel/hostname", outside.Root+"/proc/sys/kernel/hostname")
	got := read(t, tree.Root)
	wantEqual(t, "", got.Hostname)
	wantEqual(t, withPorts(infiniBand("a")).Node, got.Node)
}

func TestALinkInTheGIDTableStaysUnderTheRoot(t *testing.T) {
	const gid = "sys/class/infiniband/a/ports/1/gids/0"
	tree, outside := sysfstest.Bare(t, 1, 2), sysfstest.Bare(t, 1, 2)
	tree.AddNIC(tree.Slot(0, sysfstest.Gen5x16), nic{Name: "a", Network: topology.RoCE, FirstGID: sysfstest.Hidden})
	outside.AddNIC(outside.Slot(0, sysfstest.Gen5x16), nic{Name: "a", Network: topology.RoCE})
	tree.Remove(gid)
	if err := os.Symlink(filepath.Join(outside.Root, gid), filepath.Join(tree.Root, gid)); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, topology.NoGID, read(t, tree.Root).Node.Ports()[0].Unfit)
}

func TestWrongRoot(t *testing.T) {
	for _, root := range []string{t.TempDir(), path.Join(t.TempDir(), "absent"), os.DevNull} {
		if _, err := sysfs.Read(root); !errors.Is(err, fault.BadInput) || !strings.Contains(err.Error(), "railyard capture") {
			t.Errorf("%s: got %v", root, err)
		}
	}
}

func TestRDMADevicesAlone(t *testing.T) {
	node := read(t, savedTree(t, "h100")).Node
	ports := node.Ports()
	bond := ports[len(ports)-1]
	if len(node.Cards) != 9 || bond.Name() != "mlx5_bond_0:1" || bond.Fabric.Network != topology.RoCE || ports[0].Rate != 400 || bond.Card.LocalityKnown() {
		t.Errorf("got %+v", node.Cards)
	}
}

func TestTestbedsSysfsAndXMLAgree(t *testing.T) {
	got := read(t, unpack(t, "testdata/sysfs-pci.tgz")).Node
	for _, export := range []string{"topo-pci.xml", "topo-hwloc1.xml"} {
		// The archive lacks the caches, links and interfaces, and one export has twice the cores.
		want := parse(t, "testdata/"+export).Node
		wantEqual(t, want.Latency, got.Latency)
		wantEqual(t, want.Cards, got.Cards, cmpopts.IgnoreFields(topology.Card{}, "Link"), cmpopts.IgnoreFields(topology.Port{}, "Rate", "Netdev", "Driver"))
	}
	want := parse(t, "testdata/topo-pci.xml").Node
	wantEqual(t, want, got, cmpopts.IgnoreFields(topology.Node{}, "L3Caches", "Cards"))

	// This archive has no way from the devices to their interfaces.
	for _, card := range read(t, unpack(t, "testdata/sysfs-stock.tgz")).Node.Cards {
		if card.LocalityKnown() || card.Ports[0].Netdev == "" {
			t.Errorf("got %+v", card)
		}
	}
}

func TestRefreshPorts(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a"), roce("b", "eth0")))
	node := read(t, tree.Root).Node
	refresh := func() *topology.Node {
		t.Helper()
		fresh, err := sysfs.RefreshPorts(tree.Root, node)
		if err != nil {
			t.Fatal(err)
		}
		return fresh
	}
	if refresh() != node {
		t.Error("an unchanged node was copied")
	}
	for _, change := range []func(){
		func() { tree.SetState("a:1", topology.Down) },
		func() { tree.WritePort("a:1", "sm_lid", "0x9"); tree.SetState("a:1", topology.Active) },
		func() { tree.SetRate("b:1", 25) },
	} {
		before := read(t, tree.Root).Node
		change()
		fresh := refresh()
		wantEqual(t, before, node)
		wantEqual(t, read(t, tree.Root).Node, fresh)
		node = fresh
	}
	ruled := &node.Cards[0].Ports[1]
	reported := ruled.Rate
	ruled.SetRate(60, "an earlier rule")
	ruled.SetRate(50, "a rule")
	wantEqual(t, reported, ruled.ReportedRate)
	ruled.ReportedRate /= 2
	tree.Remove("sys/class/infiniband/a")
	ports := refresh().Ports()
	wantEqual(t, topology.Down, ports[0].State)
	wantEqual(t, 50, ports[1].Rate)
	wantEqual(t, reported, ports[1].ReportedRate)
}

func TestCounters(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a"), roce("b", "eth0"), infiniBand("c")))
	tree.WritePort("a:1", "counters/port_xmit_data", "7")
	tree.WritePort("a:1", "counters/symbol_error", "0")
	tree.Write("sys/class/net/eth0/statistics/rx_crc_errors", "12")
	tree.WritePort("c:1", "counters/symbol_error", "N/A (no PMA)")
	all, err := sysfs.ReadLinkErrors(tree.Root, read(t, tree.Root).Node)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, map[string]sysfs.Counters{"a:1": {"counters/symbol_error": 0}, "b:1": {"statistics/rx_crc_errors": 12}}, all)
	all["a:1"] = sysfs.Counters{"counters/port_xmit_data": 4294967295, "counters_ext/port_xmit_data_64": 5e9}
	all["b:1"] = sysfs.Counters{"statistics/tx_bytes": 12}
	for port, want := range map[string]string{"a:1": "20000000000 true", "b:1": "12 true", "c:1": "0 false"} {
		wantEqual(t, want, fmt.Sprint(all[port].SentBytes("")))
	}
}

func TestProductNames(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	tree.Write(function+"/modalias", "pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00")
	tree.Write("pci.ids", "15b3  A vendor\n\t1017  A card\n1af4  Another vendor")
	t.Setenv("PCIDB_PATH", tree.Root+"/absent")
	t.Setenv("GHW_CHROOT", tree.Root+"/absent")
	node := read(t, tree.Root).Node
	names, err := sysfs.ProductNames(tree.Root, node, tree.Root+"/pci.ids")
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, map[string]string{"0000:41:00.0": "A card"}, names)
	if _, err := sysfs.ProductNames(tree.Root, node, tree.Root+"/absent"); !errors.Is(err, fault.NotFound) {
		t.Errorf("without a database, got %v", err)
	}
}

func TestRenamedOmniPathDeviceKeepsItsUnit(t *testing.T) {
	tree := sysfstest.New(t, withPorts(topology.Port{Device: "opap65s0", Driver: "hfi1", Fabric: topology.Fabric{Network: topology.OmniPath}}))
	wantEqual(t, "", read(t, tree.Root).Node.Ports()[0].KernelName)
	for interrupt, actions := range map[string]string{"100": "", "101": "hfi1_12 sdma0"} {
		tree.Write(function+"/msi_irqs/"+interrupt, "msix")
		tree.Write("sys/kernel/irq/"+interrupt+"/actions", actions)
	}
	node, _ := readBothWays(t, tree)
	wantEqual(t, "hfi1_12", node.Ports()[0].KernelName)
}
