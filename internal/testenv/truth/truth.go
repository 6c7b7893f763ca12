// Package truth compares a machine with what libhwloc reads from the same source.
package truth

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type machine struct {
	NUMA    []numaNode
	Latency *struct {
		IDs    []int
		Matrix [][]int
	}
	Devices []device
}

type numaNode struct {
	ID   int
	CPUs string
}

type device struct {
	Name, PCI    string
	LinkGBytes   *float64 `json:"link_gbytes"`
	LocalNUMA    []int    `json:"local_numa"`
	WholeMachine bool     `json:"whole_machine"`
	Ports        []struct{ Port, State int }
}

type port struct {
	PCI   string
	State topology.PortState
	NUMA  []int
}

// Check fails the test where node differs from the JSON file at path in CPUs,
// distances, locality, port state or link speed.
func Check(t *testing.T, node *topology.Node, path string) {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	var want machine
	testenv.Must(t, json.Unmarshal(data, &want))
	var numa []numaNode
	for _, n := range node.NUMA {
		numa = append(numa, numaNode{ID: n.ID, CPUs: n.CPUs.String()})
	}
	if diff := cmp.Diff(want.NUMA, numa); diff != "" {
		t.Fatalf("NUMA nodes (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(want.latency(), node.Latency); diff != "" {
		t.Errorf("distances (-want +got):\n%s", diff)
	}
	ports := map[string]port{}
	for _, p := range node.Ports() {
		ports[p.Name()] = port{PCI: p.PCI, State: p.State, NUMA: p.Card.NUMA}
		i := slices.IndexFunc(want.Devices, func(d device) bool { return d.Name == p.Device })
		if i >= 0 && want.Devices[i].LinkGBytes != nil && math.Abs(float64(p.Card.Link)/8-*want.Devices[i].LinkGBytes) > 0.01 {
			t.Errorf("%s has a link of %v, want %v GB/s", p.Device, p.Card.Link, *want.Devices[i].LinkGBytes)
		}
	}
	if diff := cmp.Diff(want.ports(), ports, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("ports (-want +got):\n%s", diff)
	}
}

func (m machine) latency() [][]int {
	if m.Latency == nil {
		return nil
	}
	var rows [][]int
	for _, from := range m.NUMA {
		var row []int
		for _, to := range m.NUMA {
			row = append(row, m.Latency.Matrix[slices.Index(m.Latency.IDs, from.ID)][slices.Index(m.Latency.IDs, to.ID)])
		}
		rows = append(rows, row)
	}
	return rows
}

func (m machine) ports() map[string]port {
	homes := map[string]bool{}
	for _, numa := range m.NUMA {
		if numa.CPUs != "" {
			homes[numa.CPUs] = true
		}
	}
	ports := map[string]port{}
	for _, d := range m.Devices {
		if d.WholeMachine && len(homes) > 1 {
			d.LocalNUMA = nil
		}
		if len(d.Ports) == 0 {
			ports[d.Name+":1"] = port{PCI: d.PCI, State: topology.StateUnknown, NUMA: d.LocalNUMA}
		}
		for _, p := range d.Ports {
			ports[d.Name+":"+strconv.Itoa(p.Port)] = port{PCI: d.PCI, State: topology.StateNumbered(p.State), NUMA: d.LocalNUMA}
		}
	}
	return ports
}
