package sysfs_test

import (
	"fmt"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type nic = sysfstest.NIC

// eachPort describes the node's ports on one line.
func eachPort[T any](node *topology.Node, describe func(topology.PortRef) T) string {
	var facts []T
	for _, port := range node.Ports() {
		facts = append(facts, describe(port))
	}
	return fmt.Sprintf("%v", facts)
}

// wantOfEachSource checks the tree, its capture and its XML.
func wantOfEachSource[T any](t *testing.T, tree *sysfstest.Tree, want string, describe func(topology.PortRef) T) {
	t.Helper()
	node, _ := readBothWays(t, tree)
	wantEqual(t, want, eachPort(node, describe))
	wantEqual(t, want, eachPort(parse(t, tree.XML()).Node, describe))
}

func unfitness(port topology.PortRef) string { return port.Device + "=" + string(port.Unfit) }

func TestManagementDeviceUnderAnyName(t *testing.T) {
	for _, name := range []string{"smi0", "a"} {
		tree := sysfstest.Bare(t, 1, 2)
		slot := tree.Slot(0, sysfstest.Gen5x16)
		tree.AddNIC(slot, nic{Name: "mlx5_0", Rate: 800})
		tree.AddNIC(tree.Slot(0, sysfstest.Gen5x16), nic{Name: "smith", Ports: 2})
		before := read(t, tree.Root)
		tree.AddNIC(slot, nic{Name: name, Rate: 200, Ports: 2})
		wantOfEachSource(t, tree, fmt.Sprintf("[mlx5_0= %s=management-only %[1]s=management-only smith= smith=]", name), unfitness)

		after := read(t, tree.Root)
		after.Node.Cards[0].Ports = after.Node.Cards[0].Ports[:1]
		wantEqual(t, before, after)
	}
}

func TestNVSwitchBridge(t *testing.T) {
	for name, c := range map[string]struct {
		functions     int
		subsystem     uint16
		link, capable topology.Speed
		want          topology.Unfitness
	}{
		"four functions":           {4, 0, sysfstest.Gen4x2, sysfstest.Gen4x2, topology.BoardInternal},
		"one passed to a guest":    {1, 0x0087, sysfstest.Gen4x2, sysfstest.Gen4x2, topology.BoardInternal},
		"a card in a bad slot":     {2, 0x0041, sysfstest.Gen4x2, sysfstest.Gen5x16, ""},
		"four ports on a good one": {4, 0x0041, sysfstest.Gen5x16, sysfstest.Gen5x16, ""},
	} {
		t.Run(name, func(t *testing.T) {
			tree := sysfstest.Bare(t, 1, 2)
			slot := tree.Slot(0, c.link)
			slot.CapableLink = c.capable
			var want []topology.Unfitness
			for i := range c.functions {
				tree.AddNIC(slot.Function(i), nic{Name: fmt.Sprint("ib", i), Rate: 100, Subsystem: c.subsystem})
				want = append(want, c.want)
			}
			wantOfEachSource(t, tree, fmt.Sprint(want), func(p topology.PortRef) topology.Unfitness { return p.Unfit })
		})
	}
}

func TestGIDsOfAContainer(t *testing.T) {
	tree := sysfstest.Bare(t, 1, 2)
	for _, each := range []nic{{Name: "host", FirstGID: sysfstest.Hidden}, {Name: "macvlan", FirstGID: 40, IP: "10.0.0.1/24"}, {Name: "down", FirstGID: sysfstest.Hidden, State: topology.Down}} {
		each.Network = topology.RoCE
		tree.AddNIC(tree.Slot(0, sysfstest.Gen5x16), each)
	}
	wantOfEachSource(t, tree, "[host=no-gid macvlan= down=]", unfitness)
	wantOfEachSource(t, tree, "[false true false]", func(p topology.PortRef) bool { return p.Fabric.HasAddress() })

	tree.Remove("sys/class/infiniband/host/ports/1/gids")
	node := read(t, tree.Root).Node
	wantEqual(t, "", node.WhyUnfit(node.Ports()[0]))
}

func TestCables(t *testing.T) {
	type half struct {
		socket, functions int
		nic
	}
	chip := nic{Chip: 1, Rate: 100}
	for name, c := range map[string]struct {
		halves []half
		want   string
	}{
		"two sockets, two cables": {[]half{{0, 2, chip}, {1, 2, chip}}, "[1 2 1 2]"},
		"two links on one socket": {[]half{{0, 1, chip}, {0, 1, chip}}, "[1 1]"},
		"a dual-port card":        {[]half{{0, 2, chip}}, "[0 0]"},
		"two cards":               {[]half{{0, 1, nic{}}, {1, 1, nic{}}}, "[0 0]"},
		"one GUID for the board":  {[]half{{0, 1, chip}, {0, 1, chip}, {1, 1, chip}, {1, 1, chip}}, "[0 0 0 0]"},
		"Omni-Path":               {[]half{{0, 1, nic{Chip: 1, Network: topology.OmniPath}}, {1, 1, nic{Chip: 1, Network: topology.OmniPath}}}, "[0 0]"},
		"virtual functions":       {[]half{{0, 1, nic{Chip: 1, Parent: "0000:70:00.0"}}, {1, 1, nic{Chip: 1, Parent: "0000:71:00.0"}}}, "[0 0]"},
	} {
		t.Run(name, func(t *testing.T) {
			tree := sysfstest.Bare(t, 2, 2)
			for i, half := range c.halves {
				slot := tree.Slot(half.socket, sysfstest.Gen3x8)
				for function := range half.functions {
					half.Name = fmt.Sprintf("ib%df%d", i, function)
					tree.AddNIC(slot.Function(function), half.nic)
				}
			}
			wantOfEachSource(t, tree, c.want, func(p topology.PortRef) int { return p.Cable })
		})
	}
}

func TestDualPortCardAsTwoSlotsOfAGuestHasTwoCables(t *testing.T) {
	tree := sysfstest.Bare(t, 1, 2)
	for _, name := range []string{"a", "b"} {
		tree.AddNIC(tree.Slot(0, sysfstest.Gen4x16), nic{Name: name, Chip: 1, Rate: 100})
	}
	wantEqual(t, "[0 0]", eachPort(read(t, tree.Root).Node, func(p topology.PortRef) int { return p.Cable }))
}

func TestBonds(t *testing.T) {
	for _, c := range []struct {
		mode        string
		shown       topology.Speed
		ports, dead int
		want        string
	}{
		{"802.3ad 4", 100, 1, 0, "[200 Gb/s of 2]"},
		{"802.3ad 4", 200, 1, 0, "[200 Gb/s of 2]"},
		{"802.3ad 4", 200, 1, 1, "[100 Gb/s of 0]"},
		{"active-backup 1", 100, 1, 0, "[100 Gb/s of 0]"},
		{"802.3ad 4", 100, 2, 0, "[100 Gb/s of 0 100 Gb/s of 0]"},
	} {
		tree := sysfstest.Bare(t, 1, 2)
		for i := range c.ports {
			tree.AddNIC(tree.Slot(0, sysfstest.Gen4x16), nic{Name: fmt.Sprint("a", i), Network: topology.RoCE, Rate: c.shown, Netdev: "bond0"})
		}
		tree.Bond("bond0", c.mode, 100, 2, c.dead)
		node, settings := readBothWays(t, tree)
		wantEqual(t, c.want, eachPort(node, func(p topology.PortRef) string { return fmt.Sprint(p.Rate, " of ", p.BondMembers) }))
		wantEqual(t, c.dead, len(settings.DeadBondMembers["a0:1"]))
	}
}

func TestAMDPartitionsAreDevices(t *testing.T) {
	// The driver finds the second socket's GPU first, and only that is partitioned.
	tree := sysfstest.Bare(t, 2, 2)
	whole, split := tree.Slot(0, sysfstest.Gen5x16), tree.Slot(1, sysfstest.Gen5x16)
	tree.AddGPU(split, topology.AMD, 3)
	tree.AddGPU(whole, topology.AMD, 1)
	want := []topology.GPU{{Attachment: whole.Attachment, Vendor: topology.AMD, Index: 3}}
	for index := range 3 {
		want = append(want, topology.GPU{Attachment: split.Attachment, Vendor: topology.AMD, Index: index})
	}
	node, _ := readBothWays(t, tree)
	wantEqual(t, want, node.GPUs)
	wantEqual(t, want, parse(t, tree.XML()).Node.GPUs)
}

func TestSlingshot(t *testing.T) {
	for ids, want := range map[sysfstest.PCIIDs]bool{
		{Class: 0x0200, Vendor: 0x17db, Product: 0x0501}: true,
		{Class: 0x0200, Vendor: 0x1590, Product: 0x0371}: true,
		{Class: 0x0200, Vendor: 0x8086, Product: 0x0501}: false,
	} {
		tree := sysfstest.Bare(t, 1, 2)
		tree.AddFunction(tree.Slot(0, sysfstest.Gen4x16), ids)
		node, _ := readBothWays(t, tree)
		wantEqual(t, [2]bool{want, want}, [2]bool{node.Slingshot, parse(t, tree.XML()).Node.Slingshot})
	}
}
