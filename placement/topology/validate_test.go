package topology

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func validMachine(t *testing.T) *Machine {
	t.Helper()
	machine, err := Inventory{
		Hostname: "n1", CPUs: cpuset.Range(0, 3), Allowed: cpuset.Range(0, 3),
		NUMA:     []NUMANode{{ID: 0, CPUs: cpuset.Of(0, 1)}, {ID: 8, CPUs: cpuset.Of(2, 3)}},
		Matrix:   Matrix{IDs: []int{0, 8}, Values: []int{10, 21, 21, 10}},
		Devices:  []RDMADevice{{Name: "a", Function: Function{PCI: "0000:01:00.0", Nodes: cpuset.Of(8)}, Ports: []PortFacts{{Number: 1, LID: 3}, {Number: 2}}}},
		Displays: []Display{{Function: Function{PCI: "0000:02:00.0", Vendor: vendorNVIDIA}}},
	}.Assemble()
	if err != nil {
		t.Fatal(err)
	}
	return machine
}

func TestValidateNamesEachFault(t *testing.T) {
	port := func(n *Node) *Port { return &n.Cards[0].Ports[0] }
	for want, damage := range map[string]func(*Node){
		"no NUMA node":           func(n *Node) { n.NUMA = nil },
		"repeated, out of order": func(n *Node) { n.NUMA[1].ID = 0 },
		"socket that does not":   func(n *Node) { n.NUMA[0].Sockets = []int{2} },
		"has no CPUs":            func(n *Node) { n.Cores = nil },
		"a core has no CPUs":     func(n *Node) { n.Cores[0] = cpuset.Set{} },
		"two cores share":        func(n *Node) { n.Cores[0] = cpuset.Of(0, 1) },
		"two sockets share":      func(n *Node) { n.Sockets[0] = cpuset.Range(0, 2) },
		"two L3 caches share":    func(n *Node) { n.L3Caches = []cpuset.Set{cpuset.Of(0), cpuset.Of(0)} },
		"CPU 1 is in no socket":  func(n *Node) { n.Sockets[0] = cpuset.Of(0) },
		"CPU 1 is in no NUMA":    func(n *Node) { n.NUMA[0].CPUs = cpuset.Of(0) },
		"CPU 9 is in no core":    func(n *Node) { n.NUMA[0].CPUs = cpuset.Of(0, 1, 9) },
		"allows no CPU":          func(n *Node) { n.Allowed = cpuset.Set{} },
		"1 rows for 2":           func(n *Node) { n.Latency = n.Latency[:1] },
		"1 distances to 2":       func(n *Node) { n.Latency[1] = []int{10} },
		"not from 1 to":          func(n *Node) { n.Latency[0][1] = 0 },
		"NUMA node 1, which":     func(n *Node) { n.Cards[0].NUMA = []int{1} },
		"not a PCI address":      func(n *Node) { n.Cards[0].PCI = "01:00.0" },
		"malformed name":         func(n *Node) { n.Cards[0].Bridges = []string{"a\n"} },
		"has no ports":           func(n *Node) { n.Cards[0].Ports = nil },
		"impossible link":        func(n *Node) { n.Cards[0].Link = Speed(math.Inf(1)) },
		"reports an impossible":  func(n *Node) { port(n).ReportedRate = math.MaxFloat64 },
		"impossible rate":        func(n *Node) { port(n).Rate = Speed(math.NaN()) },
		"named a:2":              func(n *Node) { port(n).Number = 2 },
		"numbered 0":             func(n *Node) { port(n).Number = 0 },
		"not safe":               func(n *Node) { port(n).Device = "a,b" },
		"unsafe interface":       func(n *Node) { port(n).Netdev = "../x" },
		"has the state":          func(n *Node) { port(n).State = "" },
		"unknown network":        func(n *Node) { port(n).Fabric.Network = "myrinet" },
		"subnet prefix":          func(n *Node) { port(n).Fabric.SubnetPrefix = "fe80::" },
		"unknown vendor":         func(n *Node) { n.GPUs[0].Vendor = "" },
		"impossible index":       func(n *Node) { n.GPUs = append(n.GPUs, n.GPUs[0]) },
		"does not exist":         func(n *Node) { port(n).Device = "unaddressed" },
	} {
		machine := validMachine(t)
		damage(machine.Node)
		if err := machine.Validate(); !errors.Is(err, fault.BadInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (&Machine{}).Validate(); !errors.Is(err, fault.BadInput) {
		t.Errorf("without a node, got %v", err)
	}
	if err := (&Node{GPUs: make([]GPU, MaxGPUs+1)}).Validate(); !errors.Is(err, fault.TooLarge) {
		t.Errorf("with too many GPUs, got %v", err)
	}
}

func TestNames(t *testing.T) {
	for _, validate := range []func(string) error{ValidateHostName, ValidateDeviceName} {
		for _, name := range []string{"n1", "10.0.0.1", "r1-n2.site.org", "mlx5_bond_0", "ib0.8001", "A"} {
			if err := validate(name); err != nil {
				t.Error(err)
			}
		}
		for _, name := range []string{"", "-n", "..", ".a", "a/b", "a b", "a\n", "a,b", "a:1", "a=b", "$a", "a;b", "a#", "né", "a\x00", strings.Repeat("a", 254)} {
			if err := validate(name); !errors.Is(err, fault.Invalid) {
				t.Errorf("%q: got %v", name, err)
			}
		}
	}
}
