package hwloc

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/placement/topology"
)

func withDevices(t *testing.T, devices string) *topology.Node {
	t.Helper()
	return mustParse(t, export("2.0", twoSockets(devices, ""))).Node
}

func TestLocality(t *testing.T) {
	card := inSlot(hca("01:00.0", "a"))
	for _, test := range []struct{ name, xml, want string }{
		{"beside its node", export("2.0", twoSockets(card, "")), "[1]"},
		{"inside its node", export("", object("Machine", sets(3, 3), numa(0, 1), numa(1, 2, card))), "[1]"},
		{"under the machine", export("2.0", twoSockets("", card)), "[]"},
		{"under a group of all CPUs", export("", object("Machine", sets(3, 7), object("Group", sets(3, 3), numa(0, 1), numa(1, 2), card), numa(2, 0))), "[]"},
		{"under the machine, where one node has CPUs", export("", object("Machine", sets(1, 3), numa(0, 1), numa(1, 0), card)), "[0 1]"},
		{"under the machine, where HBM repeats the CPUs", export("2.0", object("Machine", sets(1, 3), numa(0, 1), numa(1, 1), card)), "[0 1]"},
		{"without NUMA nodes", export("", object("Machine", `cpuset="0x3"`, card)), "[0]"},
		{"a group without a nodeset", export("", object("Machine", sets(7, 7), numa(0, 1), object("Group", `cpuset="0x6"`, numa(1, 2), numa(2, 4), card))), "[1 2]"},
		{"a node that is not the job's", export("2.0", object("Machine", sets(1, 3), object("Package", sets(1, 1), numa(0, 1)), object("Package", sets(0, 2), numa(1, 0), card))), "[1]"},
		{"the job's socket, of two nodes", export("2.0", object("Machine", sets(3, 7),
			object("Package", sets(3, 3), object("Group", sets(1, 1), numa(0, 1)), object("Group", sets(2, 2), numa(1, 2)), card), object("Package", sets(0, 4), numa(2, 0)))), "[0 1]"},
	} {
		if got := fmt.Sprint(mustParse(t, test.xml).Node.Cards[0].NUMA); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestCards(t *testing.T) {
	virtual := func(address, name string) string { return function(address, "0207", "15b3:1018", verbs(name)) }
	for _, test := range []struct{ name, devices, want string }{
		{"functions of a slot", inSlot(hca("01:00.1", "a"), hca("01:00.0", "b")), "b a"},
		{"virtual functions at other numbers and buses", inSlot(hca("01:00.0", "a"), virtual("01:00.2", "b"), virtual("01:01.3", "c"), virtual("02:00.0", "d")), "a b,virtual c,virtual d,virtual"},
		{"virtual functions without their parent", inSlot(virtual("01:01.0", "a"), virtual("01:02.0", "b")), "a,virtual b,virtual"},
		{"Broadcom's virtual function", inSlot(function("01:00.0", "0207", "14e4:1614", verbs("a")), function("01:02.0", "0207", "14e4:1606", verbs("b"))), "a b,virtual"},
		{"QLogic's virtual function", inSlot(function("01:00.0", "0207", "1077:8070", verbs("a")), function("01:02.0", "0207", "1077:8090", verbs("b"))), "a b,virtual"},
		{"an export without bridges", hostBridge("00", hca("01:00.0", "a"), virtual("01:01.0", "b"), hca("02:00.0", "c")), "a b,virtual | c"},
		{"a root bus", hostBridge("40", hca("40:00.0", "a"), virtual("40:01.0", "b"), virtual("40:02.0", "c")), "a | b,virtual | c,virtual"},
		{"slots of a plain PCI bridge", inSlot(hca("01:01.0", "a"), hca("01:02.0", "b")), "a | b"},
		{"ports of a switch", inSlot(bridge("01:00.0", bridge("02:00.0", hca("03:00.0", "a")), bridge("02:01.0", hca("04:00.0", "b")))), "a | b"},
		{"PCI domains", strings.ReplaceAll(inSlot(hca("01:00.0", "a")), `"0000:`, `"10000:`) + strings.ReplaceAll(inSlot(hca("01:00.0", "b")), `"0000:`, `"8f23:`), "b | a"},
		{"devices without a function", verbs("b") + verbs("a") + inSlot(hca("01:00.0", "c")), "c | a | b"},
	} {
		if got := strings.ReplaceAll(cards(withDevices(t, test.devices)), ":1=infiniband", ""); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestNetworks(t *testing.T) {
	const (
		gid1    = "Port1GID0=fe80:0000:0000:0000:0002:c903:0000:0001"
		macGID1 = "Port1GID0=fe80:0000:0000:0000:0202:c9ff:fe00:0002"
	)
	ib0 := osDevice(2, "ib0", "Port=1", "Address=80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:01")
	eth0 := osDevice(2, "eth0", "Port=1", "Address=00:02:c9:00:00:02")
	for _, test := range []struct{ name, class, ids, devices, want string }{
		{"no hint but the class", "0c06", "1077:7322", verbs("a"), "a:1=infiniband"},
		{"either kind, and no hint", "0280", "15b3:1003", verbs("a"), "a:1=infiniband"},
		{"Omni-Path", "0208", "8086:24f0", ib0 + verbs("a", "Port1LID=0x7", gid1), "a:1=omni-path,ib0"},
		{"EFA", "0200", "1d0f:efa2", verbs("a"), "a:1=efa"},
		{"usNIC", "0200", "1137:0043", eth0 + verbs("a"), "a:1=usnic,eth0"},
		{"iWARP with LID 1", "0200", "8086:37d2", eth0 + verbs("a", "Port1State=4", "Port1LID=0x1"), "a:1=iwarp,eth0"},
		{"Chelsio", "0200", "1425:6401", verbs("a"), "a:1=iwarp"},
		{"RoCE with LID 1", "0200", "8086:1592", verbs("a", "Port1State=4", "Port1LID=0x1", macGID1), "a:1=roce"},
		{"active without a LID", "0207", "15b3:1017", verbs("a", "Port1State=4", "Port1LID=0x0"), "a:1=roce"},
		{"waiting for a LID", "0207", "15b3:1017", verbs("a", "Port1State=2", "Port1LID=0x0"), "a:1=infiniband"},
		{"down, with a GID made of a MAC address", "0280", "15b3:1003", verbs("a", "Port1State=1", "Port1LID=0x0", macGID1), "a:1=roce"},
		{"mixed, and the interface claims the wrong port", "0c06", "15b3:6746", ib0 + eth0 + verbs("a", "Port1State=1", gid1, "Port2State=1"), "a:1=infiniband,ib0 a:2=roce,eth0"},
		{"mixed, without IPoIB", "0280", "15b3:1003", eth0 + verbs("a", "Port1State=4", "Port1LID=0x0", macGID1, "Port2State=4", "Port2LID=0x9"), "a:1=roce,eth0 a:2=infiniband"},
		{"no state, and one port without a LID", "0c06", "15b3:634a", verbs("a", "Port1LID=0x3", "Port2LID=0x0", "Port3LID=0xffff"), "a:1=infiniband a:2=infiniband,no-lid a:3=infiniband,no-lid"},
		{"no state, and no LID at all", "0c06", "15b3:634a", verbs("a", "Port1LID=0x0", "Port2LID=0x0"), "a:1=infiniband a:2=infiniband"},
		{"no state, and Ethernet beside a LID", "0280", "15b3:1003", verbs("a", "Port1LID=0x0", macGID1, "Port2LID=0x9"), "a:1=roce a:2=infiniband"},
	} {
		if got := cards(withDevices(t, inSlot(function("01:00.0", test.class, test.ids, test.devices)))); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestDeviceTypesByFormat(t *testing.T) {
	devices := inSlot(function("01:00.0", "0207", "15b3:1017", osDevice(3, "three"), osDevice(48, "mask")))
	for version, want := range map[string]string{"": "three", "2.0": "three", "3.0": "mask"} {
		if got := cards(mustParse(t, export(version, twoSockets(devices, ""))).Node); got != want+":1=infiniband" {
			t.Errorf("format %q: got %q, want only %s", version, got, want)
		}
	}
}

func TestNoRDMADeviceIsNotNoIO(t *testing.T) {
	if node := withDevices(t, inSlot(function("01:00.0", "0200", "8086:1521"))); node.IOUnknown || len(node.Cards) > 0 {
		t.Errorf("with a PCI device, got IOUnknown %v and cards %q", node.IOUnknown, cards(node))
	}
	if !withDevices(t, "").IOUnknown {
		t.Error("an export without I/O is taken to have no cards")
	}
}

func TestTheNarrowestLinkCounts(t *testing.T) {
	speed := func(object, gigabytes string) string {
		return strings.Replace(object, "pci_busid", `pci_link_speed="`+gigabytes+`" pci_busid`, 1)
	}
	for _, test := range []struct {
		card, bridge string
		want         topology.Speed
	}{{"15.753846", "0.000000", 126.03}, {"15.753846", "7.876923", 63.02}, {"0.000000", "7.876923", topology.UnknownSpeed}} {
		card := withDevices(t, hostBridge("00", speed(bridge("00:01.0", speed(hca("01:00.0", "a"), test.card)), test.bridge))).Cards[0]
		if card.Link != test.want || !slices.Equal(card.Bridges, []string{"pci0000:00", "0000:00:01.0"}) {
			t.Errorf("%+v: got %v behind %v", test, card.Link, card.Bridges)
		}
	}
}

func TestGPUs(t *testing.T) {
	gpu := func(bus int, class, ids string, names ...string) string {
		var devices []string
		for _, name := range names {
			devices = append(devices, osDevice(1, name))
		}
		return bridge(fmt.Sprintf("00:%02x.0", bus), function(fmt.Sprintf("%02x:00.0", bus), class, ids, devices...))
	}
	const nvidia, amd = "10de:20b0", "1002:7408"
	for _, test := range []struct{ name, devices, want string }{
		{"displays", gpu(1, "0300", "1a03:2000", "card0") + gpu(2, "0300", "1002:515e") + gpu(3, "0680", "10de:1af1") + function("00:02.0", "0300", "8086:3e92"), ""},
		{"many names or none", gpu(2, "0302", nvidia, "cuda0", "opencl0d0", "nvml0") + gpu(1, "0302", nvidia), "nvidia0 nvidia1"},
		{"CUDA's fastest first", gpu(1, "0302", nvidia, "cuda1") + gpu(2, "0302", nvidia, "cuda0"), "nvidia0 nvidia1"},
		{"an export of some", gpu(1, "0302", nvidia, "cuda0", "nvml2") + gpu(2, "0302", nvidia, "cuda1", "nvml3"), "nvidia2 nvidia3"},
		{"virtual GPUs", bridge("00:01.0", function("01:00.0", "0302", nvidia), function("01:00.4", "0302", nvidia), function("01:01.0", "0302", nvidia)), "nvidia0"},
		{"ROCm's order", gpu(1, "0380", amd, "rsmi1") + gpu(2, "1200", amd, "rsmi0"), "amd1 amd0"},
		{"the runtime's order wins", gpu(1, "0380", amd, "rsmi0", "opencl0d1") + gpu(2, "0380", amd, "rsmi1", "opencl0d0"), "amd1 amd0"},
		{"render nodes", gpu(1, "0300", amd, "renderD130") + gpu(2, "0300", amd, "renderD129"), "amd1 amd0"},
		{"each vendor counts its own", gpu(1, "0302", nvidia) + gpu(2, "0380", amd, "opencl0d1") + gpu(3, "0380", "8086:0bd5"), "nvidia0 amd0 intel0"},
	} {
		if got := gpus(withDevices(t, hostBridge("00", test.devices))); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
