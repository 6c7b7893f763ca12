package nodediff_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/diagnose/nodediff"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type change func(*topology.Node)

func node(changes ...change) *topology.Node {
	n := machines.New(2, 1, 4)
	machines.AddCard(n, 0, 2, machines.Gen3x16)
	machines.AddCard(n, 1, 2, machines.Gen3x16)
	for _, port := range n.Ports() {
		port.Rate = 100
	}
	for _, apply := range changes {
		apply(n)
	}
	return n
}

func hosts(nodes ...*topology.Node) []topology.Host {
	named := make([]topology.Host, len(nodes))
	for i, n := range nodes {
		named[i] = topology.Host{Name: fmt.Sprint("n", i), Topology: n}
	}
	return named
}

func kill(n *topology.Node) { n.Ports()[0].State, n.Ports()[0].Rate = topology.Down, 10 }

func rename(card *topology.Card, device string) {
	for i := range card.Ports {
		card.Ports[i].Device = device
	}
}

// faults has each kind of change, and what is said of it.
var faults = []struct {
	change change
	want   string
}{
	{kill, "mlx5_0:1 is down, not active"},
	{func(n *topology.Node) { n.Ports()[1].Rate = 25 }, "mlx5_0:2 has a slow link: 25 Gb/s, not 100 Gb/s"},
	{func(n *topology.Node) { n.Ports()[1].Rate = topology.UnknownSpeed }, "the rate of mlx5_0:2 is unknown, not 100 Gb/s"},
	{func(n *topology.Node) { n.Cards[0].Link = machines.Gen3x4 }, "mlx5_0 has a slow PCIe link: 31.51 Gb/s, not 126.03 Gb/s"},
	{func(n *topology.Node) { n.Cards[0].NUMA = nil }, "the NUMA node of mlx5_0 is unknown, not 0"},
	{func(n *topology.Node) { n.Cards[0].Ports = n.Cards[0].Ports[:1] }, "ports on mlx5_0: 1, not 2"},
	{func(n *topology.Node) { rename(&n.Cards[0], "ibp1s0") }, "the device at 0000:01:00.0 is named ibp1s0, not mlx5_0"},
	{func(n *topology.Node) { n.Ports()[0].Fabric = topology.Fabric{Network: topology.RoCE} }, "mlx5_0:1 is on RoCE, not InfiniBand subnet " + topology.DefaultSubnetPrefix},
	{func(n *topology.Node) { n.Latency = nil }, "the firmware gives no NUMA distances"},
	{func(n *topology.Node) { n.GPUs = make([]topology.GPU, 1) }, "GPUs: 1, not 0"},
	{
		func(n *topology.Node) { rename(&n.Cards[0], "mlx5_1"); rename(&n.Cards[1], "mlx5_0") },
		"mlx5_0 and mlx5_1 have swapped names: mlx5_1 is at 0000:01:00.0",
	},
	{
		func(n *topology.Node) { n.Cards[1].PCI, n.Cards[1].NUMA = "0000:41:00.0", []int{0} },
		"mlx5_1 is in another slot: 0000:41:00.0 (NUMA 0), not 0000:02:00.0 (NUMA 1)",
	},
	{func(n *topology.Node) { machines.AddCard(n, 1, 1, machines.Gen3x8) }, "an extra card, mlx5_2, at 0000:03:00.0 (NUMA 1)"},
	{func(n *topology.Node) { n.Cards = n.Cards[:1] }, "no card at 0000:02:00.0 (NUMA 1), where mlx5_1 is usual"},
	{func(n *topology.Node) { n.Cards, n.IOUnknown = nil, true }, "one of the two exports lists no I/O devices, so their ports cannot be compared"},
}

func summary(all []topology.Host) []string {
	var lines []string
	for _, oddity := range nodediff.Oddities(nodediff.Group(all, nil)) {
		for _, difference := range oddity.Differences {
			lines = append(lines, fmt.Sprint(oddity.Odd.Names(), oddity.Usual.Names(), " ", difference.Detail))
		}
	}
	return lines
}

func TestEachFaultIsNamedOnce(t *testing.T) {
	for _, fault := range faults {
		if diff := cmp.Diff([]string{"[n0] [n1 n2] " + fault.want}, summary(hosts(node(fault.change), node(), node()))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestOfTwoHostsTheHealthyOneIsUsual(t *testing.T) {
	if diff := cmp.Diff([]string{"[n0] [n1] mlx5_0:1 is down, not active"}, summary(hosts(node(kill), node()))); diff != "" {
		t.Error(diff)
	}
}

func TestAFaultyHostIsSetBesideItsOwnBuild(t *testing.T) {
	gpus := func(n *topology.Node) { n.GPUs = make([]topology.GPU, 4) }
	loseCard := func(n *topology.Node) { n.Cards = n.Cards[:1] }
	want := []string{"[n5] [n3 n4] mlx5_0:1 is down, not active", "[n6] [n3 n4] no card at 0000:02:00.0 (NUMA 1), where mlx5_1 is usual"}
	if diff := cmp.Diff(want, summary(hosts(node(), node(), node(), node(gpus), node(gpus), node(gpus, kill), node(gpus, loseCard)))); diff != "" {
		t.Error(diff)
	}
}

func TestAMiscabledPortIsNamedWhateverItsFabricIsCalled(t *testing.T) {
	for _, name := range []string{"", "compute"} {
		on := func(subnets ...byte) change {
			return func(n *topology.Node) {
				for p, port := range n.Ports() {
					port.Fabric = topology.Fabric{Network: topology.RoCE, IPSubnet: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, subnets[p]}), 16), Name: name}
				}
			}
		}
		want := []string{
			"[n2] [n0 n1 n3] mlx5_0:1 is on RoCE subnet 10.1.0.0/16, not RoCE subnet 10.0.0.0/16",
			"[n2] [n0 n1 n3] mlx5_0:2 is on RoCE subnet 10.0.0.0/16, not RoCE subnet 10.1.0.0/16",
		}
		// n3 is under other leaves, which is no fault.
		if diff := cmp.Diff(want, summary(hosts(node(on(0, 1, 2, 3)), node(on(0, 1, 2, 3)), node(on(1, 0, 2, 3)), node(on(4, 5, 6, 7))))); diff != "" {
			t.Errorf("named %q: %s", name, diff)
		}
	}
}

func TestHarmlessDifferencesMakeNoGroup(t *testing.T) {
	other := node(func(n *topology.Node) {
		for _, port := range n.Ports() {
			port.Netdev, port.Drain, port.Fabric.ManagerLID = "ib7", &topology.Drain{}, 7
		}
	})
	if kinds := nodediff.Group(hosts(node(), other), nil); len(kinds) != 1 {
		t.Errorf("got %d kinds", len(kinds))
	}
}

func TestEveryOddGroupHasADifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := make([]*topology.Node, 4)
		for i := range nodes {
			nodes[i] = node()
			for _, fault := range faults {
				if rapid.IntRange(0, 4).Draw(t, "fault") == 4 {
					fault.change(nodes[i])
				}
			}
		}
		for _, oddity := range nodediff.Oddities(nodediff.Group(hosts(nodes...), nil)) {
			if len(oddity.Differences) == 0 {
				t.Fatalf("%v is odd beside %v for no reason", oddity.Odd.Names(), oddity.Usual.Names())
			}
		}
	})
}

func TestAPortThatLostItsAddressIsOdd(t *testing.T) {
	routed := func(n *topology.Node) {
		for _, port := range n.Ports() {
			port.Fabric = topology.Fabric{Network: topology.RoCE, Routed: true}
		}
	}
	lost := func(n *topology.Node) { n.Ports()[1].Fabric.Routed = false }
	got := fmt.Sprint(nodediff.Oddities(nodediff.Group(hosts(node(routed), node(routed), node(routed, lost)), nil)))
	if want := "mlx5_0:2 is on RoCE without an IP address, not RoCE"; !strings.Contains(got, want) {
		t.Errorf("the odd hosts are %s; want %q", got, want)
	}
}
