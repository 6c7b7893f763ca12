package placement_test

import (
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// withRails has four sockets of 12 cores, and a card of one port on each of the given ones.
func withRails(rate topology.Speed, sockets ...int) *topology.Node {
	node := machines.New(4, 1, 12)
	for _, socket := range sockets {
		machines.AddCard(node, socket, 1, machines.Gen4x16).Ports[0].Rate = rate
	}
	return node
}

func TestNoDefaultPlanFallsBehindALibraryThatUsesEveryPort(t *testing.T) {
	for _, rails := range [][]int{{0, 0}, {0, 1}, {0, 0, 1}, {0, 1, 2}, {0, 0, 0, 0}, {0, 0, 1, 1}, {0, 1, 2, 3}} {
		everyPort := []int{0, 1, 2, 3}[:len(rails)]
		for _, rate := range []topology.Speed{10, 200} {
			node := withRails(rate, rails...)
			for _, by := range []mapping.Object{mapping.Core, mapping.Socket} {
				for ranks := 1; ranks <= len(node.Cores); ranks++ {
					plan := solve(t, placement.Job{Mapping: byCore(ranks, by)}, node)
					layout := &plan.Layouts[0]
					unaided := plan.Predict(layout, slices.Repeat([][]int{everyPort}, ranks)).Relative
					planned := layout.Prediction.Relative
					if plan.Options.RemoteFactor == 1 {
						planned = min(planned, allToAll(layout))
					}
					if planned < 0.9499*unaided {
						t.Errorf("%d ranks by %s on rails %v of %v get %.3f of what every port would give: %s", ranks, by, rails, rate, planned/unaided, portsOf(plan))
					}
				}
			}
		}
	}
}

// allToAll counts, pair by pair, what the slowest rank gets of a card when all send to all.
// Two ranks use as many ports as the poorer has, and crossing sockets is free.
func allToAll(layout *placement.Layout) float64 {
	busy := make([]float64, len(layout.Node.Cards))
	for _, from := range layout.Seats {
		for _, to := range layout.Seats {
			ports := from.Ports[:min(len(from.Ports), len(to.Ports))]
			for _, port := range ports {
				busy[port] += 1 / float64(len(ports)*len(layout.Seats))
			}
		}
	}
	return 1 / slices.Max(busy)
}

func TestPortsAreAddedOnlyWhereTheJobWouldFallBehind(t *testing.T) {
	for ranks, want := range map[int]int{11: 2, 12: 1, 17: 2, 19: 1} {
		node := machines.New(1, 1, 24)
		machines.AddCard(node, 0, 1, machines.Gen4x16)
		machines.AddCard(node, 0, 1, machines.Gen4x16)
		if plan := solve(t, placement.Job{Mapping: byCore(ranks, mapping.Core)}, node); plan.PortsPerRank != want {
			t.Errorf("%d ranks beside two cards get %d ports; want %d", ranks, plan.PortsPerRank, want)
		}
	}
}

func TestOnlyFastCardsAreTakenToLoseByCrossingSockets(t *testing.T) {
	unknown := withRails(topology.UnknownSpeed, 0, 1)
	unknown.Cards[0].Link, unknown.Cards[1].Link = topology.UnknownSpeed, topology.UnknownSpeed
	for name, c := range map[string]struct {
		node        *topology.Node
		asked, want float64
		loads       []int
	}{
		"fast":              {withRails(25, 0, 1), 0, 0.7, []int{7, 5}},
		"slow":              {withRails(10, 0, 1), 0, 1, []int{6, 6}},
		"slow, but told so": {withRails(10, 0, 1), 0.7, 0.7, []int{7, 5}},
		"of unknown speed":  {unknown, 0, 0.7, []int{7, 5}},
	} {
		plan := solve(t, placement.Job{Mapping: byCore(12, mapping.Core), Options: placement.Options{RemoteFactor: c.asked}}, c.node)
		if loads := plan.Layouts[0].Loads(); plan.Options.RemoteFactor != c.want || !slices.Equal(loads, c.loads) {
			t.Errorf("%s: a factor of %v loads the ports %v; want %v and %v", name, plan.Options.RemoteFactor, loads, c.want, c.loads)
		}
	}
}

func TestAskedForPortsAreNotCutToThoseOfThePoorestRank(t *testing.T) {
	node := machines.New(2, 1, 4)
	for socket, ports := range []int{2, 1} {
		card := machines.AddCard(node, socket, ports, machines.Gen4x16)
		for p := range card.Ports {
			card.Ports[p].Rate = topology.Speed(60 + 40*p)
		}
		node.GPUs = append(node.GPUs, topology.GPU{Attachment: card.Attachment, Vendor: topology.NVIDIA, Index: socket})
	}
	node.Cards[1].Ports[0].Rate = 100
	plan := solve(t, placement.Job{Options: placement.Options{GPUsPerRank: 1, PortsPerRank: 2}}, node)
	wantPorts(t, plan, "mlx5_0:1+mlx5_0:2 mlx5_1:1")
}
