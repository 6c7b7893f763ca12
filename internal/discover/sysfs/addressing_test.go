package sysfs_test

import (
	"fmt"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// withRoCE has the ports a0, a1 and so on, with the interfaces net1, net2 and so on.
func withRoCE(t sysfstest.T, nics ...nic) *sysfstest.Tree {
	tree := sysfstest.Bare(t, 1, 2)
	for i, each := range nics {
		each.Name, each.Network = fmt.Sprint("a", i), topology.RoCE
		tree.AddNIC(tree.Slot(0, sysfstest.Gen5x16), each)
	}
	return tree
}

func reach(port topology.PortRef) string {
	switch {
	case port.Fabric.Routed:
		return "routed"
	case port.Fabric.IPSubnet.IsValid():
		return port.Fabric.IPSubnet.String()
	}
	return "none"
}

func TestAddressing(t *testing.T) {
	for want, each := range map[string][]nic{
		"[10.1.0.0/16 none]":     {{IP: "10.1.2.3/16"}, {}},
		"[routed routed routed]": {{IP: "10.1.0.0/31"}, {IP: "10.1.0.5/30"}, {IP: "10.2.0.1/26", Gateway: true}},
		"[fd00:1::/64 routed]":   {{IP: "fd00:1::7/64"}, {IP: "fd00:2::7/64", Gateway: true}},
		"[routed]":               {{IP: "169.254.3.4/16"}},
	} {
		node, _ := readBothWays(t, withRoCE(t, each...))
		wantEqual(t, want, eachPort(node, reach))
	}
}

func TestRoutesOfVLANs(t *testing.T) {
	const onLink = "\t0000010A\t00000000\t0001\t0\t0\t0\t0000FFFF\n"
	for routes, want := range map[string]string{
		"net1.100" + onLink: "[10.1.0.0/16]",
		"storage" + onLink:  "[10.1.0.0/16]",
		"net10" + onLink:    "[routed]",
		"net1" + onLink + "net1\t0000FEA9\t00000000\t0001\t0\t0\t0\t0000FFFF":    "[10.1.0.0/16]",
		"net1" + onLink + "storage\t0000020A\t00000000\t0001\t0\t0\t0\t0000FFFF": "[routed]",
	} {
		tree := withRoCE(t, nic{IP: "10.1.0.1/16"})
		tree.WritePort("a0:1", "gid_attrs/ndevs/1", "storage")
		tree.Write("proc/net/route", routes)
		node, _ := readBothWays(t, tree)
		wantEqual(t, want, eachPort(node, reach))
	}
}

const (
	trieGateway = "  +-- 0.0.0.0/4 2 0 2\n     |-- 0.0.0.0\n        /0 universe UNICAST\n"
	trieSubnet  = "     |-- 10.1.0.0\n        /26 link UNICAST\n"
)

func TestGatewaysInTablesOfTheirOwn(t *testing.T) {
	for trie, want := range map[string]string{
		"Id 101:\n" + trieGateway + trieSubnet:                "[routed 10.2.0.0/26]",
		"Id 101:\n" + trieGateway + "Id 102:\n" + trieGateway: "[routed routed]",
		"Id 101:\n" + trieSubnet + "Id 52:\n" + trieGateway:   "[10.1.0.0/26 10.2.0.0/26]",
		"Main:\n" + trieGateway + trieSubnet:                  "[10.1.0.0/26 10.2.0.0/26]",
	} {
		tree := withRoCE(t, nic{IP: "10.1.0.1/26"}, nic{IP: "10.2.0.1/26"})
		tree.Write("proc/net/fib_trie", trie)
		node, _ := readBothWays(t, tree)
		wantEqual(t, want, eachPort(node, reach))
	}
}

func TestPortsOnOneSubnet(t *testing.T) {
	for _, gateway := range []bool{false, true} {
		tree := withRoCE(t, nic{IP: "10.1.0.1/24", Gateway: gateway}, nic{IP: "10.1.0.2/24", Gateway: gateway}, nic{IP: "10.2.0.1/24", Gateway: gateway})
		check := func(refusing []string, answering map[string]bool) {
			t.Helper()
			node, settings := readBothWays(t, tree)
			wantEqual(t, refusing, topology.PortNames(topology.RefusingNeighbours(node.Ports())))
			wantEqual(t, answering, settings.AnswersForOthers)
		}
		check([]string{"a0:1", "a1:1"}, map[string]bool{"a0:1": true, "a1:1": true})
		tree.Write("proc/sys/net/ipv4/conf/net1/accept_local", "1")
		tree.Write("proc/sys/net/ipv4/conf/net2/arp_filter", "1")
		check([]string{"a1:1"}, map[string]bool{"a0:1": true, "a1:1": false})
		tree.SetIPv4("accept_local", 1)
		tree.SetIPv4("arp_ignore", 2)
		check(nil, map[string]bool{"a0:1": false, "a1:1": false})
	}
}

// The archive is what release a5944e6 captured of two routed rails, a flat port and a bond.
// It holds only GID 0 of each, and no route of the rails.
func TestCaptureWithOnlyTheFirstGID(t *testing.T) {
	node := read(t, unpack(t, "testdata/first-gid-only.tgz")).Node
	wantEqual(t, "[routed routed 10.90.0.0/24 routed]", eachPort(node, reach))
	wantEqual(t, "[   ]", eachPort(node, node.WhyUnfit))
	wantEqual(t, 2, node.Ports()[3].BondMembers)
}

func TestChangesAreNoticedAndRefreshed(t *testing.T) {
	tree := withRoCE(t, nic{IP: "10.1.0.1/24"}, nic{Netdev: "bond0", Rate: 100})
	tree.AddNIC(tree.Slot(0, sysfstest.Gen5x16), nic{Name: "ib"})
	named := func() *topology.Node {
		node := read(t, tree.Root).Node
		for _, port := range node.Ports() {
			port.Fabric.Name, port.FabricSetBy = "site", "a rule"
		}
		return node
	}
	const unset = "0000:0000:0000:0000:0000:0000:0000:0000"
	node := named()
	for i, change := range []func(){
		func() { tree.WritePort("ib:1", "lid", "0x77") },
		func() { tree.WritePort("ib:1", "sm_lid", "0x9") },
		func() { tree.Bond("bond0", "802.3ad 4", 100, 2, 0) },
		func() { tree.Bond("bond0", "802.3ad 4", 100, 2, 1) },
		func() { tree.WritePort("a1:1", "gids/0", unset) },
		func() { tree.WritePort("a1:1", "gids/2", "0000:0000:0000:0000:0000:ffff:0a02:0001") },
		func() { tree.Write("proc/net/fib_trie", "Id 1:\n"+trieGateway+"Id 2:\n"+trieGateway) },
	} {
		before, err := sysfs.PortFingerprint(tree.Root)
		testenv.Must(t, err)
		change()
		if after, _ := sysfs.PortFingerprint(tree.Root); after == before {
			t.Errorf("change %d went unnoticed", i)
		}
		node, err = sysfs.RefreshPorts(tree.Root, node)
		testenv.Must(t, err)
		wantEqual(t, named(), node)
	}
}

// FuzzTables puts any text in each of the tables that are parsed line by line.
func FuzzTables(f *testing.F) {
	tree := withRoCE(f, nic{IP: "10.1.0.1/26"}, nic{IP: "fd00::1/64"})
	tree.AddGPU(tree.Slot(0, sysfstest.Gen5x16), topology.AMD, 2)
	f.Add("net1 0000010A 0 1 0 0 0 C0FFFFFF", "fd 40 0 0 0 0 0 0 1 net2", "Id 1:\n"+trieGateway+trieSubnet, "simd_count 1\nlocation_id 1536")
	f.Fuzz(func(t *testing.T, ipv4, ipv6, trie, kfd string) {
		tree := tree.For(t)
		tree.Write("proc/net/route", ipv4)
		tree.Write("proc/net/ipv6_route", ipv6)
		tree.Write("proc/net/fib_trie", trie)
		tree.Write("sys/class/kfd/kfd/topology/nodes/1/properties", kfd)
		readBothWays(t, tree)
	})
}
