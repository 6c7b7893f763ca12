package placement_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// randomNode has an asymmetric matrix or none, dead ports, unknown localities, and
// speeds that differ by less than four times. Its first port is alive.
func randomNode(t *rapid.T, sockets, numaPerSocket, cores, cards int) *topology.Node {
	upTo := func(n int, label string) int { return rapid.IntRange(1, n).Draw(t, label) }
	node := machines.New(upTo(sockets, "sockets"), upTo(numaPerSocket, "NUMA nodes"), upTo(cores, "cores"))
	for from, row := range node.Latency {
		for to := range row {
			if from != to {
				row[to] += 5 * rapid.IntRange(0, 2).Draw(t, "detour")
			}
		}
	}
	if upTo(5, "matrix") == 5 {
		node.Latency = nil
	}
	for c := range upTo(cards, "cards") {
		link := rapid.SampledFrom([]topology.Speed{machines.Gen3x16, machines.Gen3x8, 3 * machines.Gen3x8}).Draw(t, "link")
		card := machines.AddCard(node, len(node.NUMA)-upTo(len(node.NUMA)+1, "locality"), upTo(2, "ports"), link)
		for p := range card.Ports {
			card.Ports[p].Rate = rapid.SampledFrom([]topology.Speed{topology.UnknownSpeed, 60, 100}).Draw(t, "rate")
			if c+p > 0 && upTo(6, "state") == 6 {
				card.Ports[p].State = topology.Down
			}
		}
	}
	return node
}

func randomMapping(t *rapid.T, maxRanks int) mapping.Spec {
	object := func(label string, objects ...mapping.Object) mapping.Object {
		return rapid.SampledFrom(objects).Draw(t, label)
	}
	return mapping.Spec{
		Ranks:  maxRanks + 1 - rapid.IntRange(1, maxRanks).Draw(t, "ranks"),
		MapBy:  mapping.MapBy{Object: object("map", mapping.Core, mapping.Socket, mapping.NUMA)},
		BindTo: mapping.BindTo{Object: object("bind", mapping.Core, mapping.Socket, mapping.NUMA, mapping.None), OverloadAllowed: true},
	}
}

func TestExactPoliciesEqualBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			node := randomNode(t, 3, 2, 3, 3)
			policy := rapid.SampledFrom([]placement.Policy{placement.Nearest, placement.Local}).Draw(t, "policy")
			job := placement.Job{Mapping: randomMapping(t, min(6, len(node.Cores))), Options: placement.Options{Policy: policy, PortsPerRank: 1, RemoteFactor: 1}}
			layout := &solve(t, job, node).Layouts[0]

			var options [][]int
			var planned []int
			for i, seat := range layout.Seats {
				options, planned = append(options, mayUse(node, seat.CPUs, policy)), append(planned, seat.Ports[0])
				if !slices.Contains(options[i], planned[i]) {
					t.Fatalf("rank %d has port %d, and may use only %v", i, planned[i], options[i])
				}
			}
			rate := scorer(layout)
			got := rate(planned)
			everyChoice(options, nil, func(choice []int) {
				if other := rate(choice); other.better(got) {
					t.Fatalf("planned %v scores %v, but %v scores %v", planned, got, choice, other)
				}
			})
		}
	})
}

// The search is a heuristic, and may fall a little short.
func TestAutoIsNearBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := randomNode(t, 3, 2, 2, 3)
		plan := solve(t, placement.Job{Mapping: randomMapping(t, min(4, len(node.Cores))), Options: placement.Options{PortsPerRank: 1, RemoteFactor: 0.7}}, node)
		layout := &plan.Layouts[0]
		var alive []int
		for p, port := range node.Ports() {
			if port.Alive() {
				alive = append(alive, p)
			}
		}
		everyChoice(slices.Repeat([][]int{alive}, len(layout.Seats)), nil, func(choice []int) {
			if other := plan.Predict(layout, slices.Collect(slices.Chunk(choice, 1))); other.Relative > 1.1*layout.Prediction.Relative {
				t.Fatalf("%s gets %v, but %v gets %v", portsOf(plan), layout.Prediction.WorstShare, choice, other.WorstShare)
			}
		})
	})
}

func TestLargePlansHoldAndRepeat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		planes := rapid.IntRange(1, 2).Draw(t, "planes")
		nodes := make([]*topology.Node, rapid.IntRange(1, 3).Draw(t, "hosts"))
		cores := 0
		for i := range nodes {
			nodes[i] = randomNode(t, 4, 4, 6, 10)
			cores += len(nodes[i].Cores)
			for p, port := range nodes[i].Ports() {
				port.Fabric.SubnetPrefix = fmt.Sprintf("fe80:0000:0000:%04x", p%planes)
				port.Rate = max(port.Rate, 100)
			}
		}
		job := placement.Job{Mapping: randomMapping(t, cores), Options: placement.Options{
			Policy:       rapid.SampledFrom([]placement.Policy{placement.Auto, placement.Nearest, placement.Local}).Draw(t, "policy"),
			PortsPerRank: rapid.IntRange(0, 3).Draw(t, "ports"),
		}}
		plan := solve(t, job, nodes...)
		if again, _ := attempt(job, nodes...); portsOf(again) != portsOf(plan) {
			t.Fatalf("the same job gave another plan:\n%s", cmp.Diff(portsOf(plan), portsOf(again)))
		}
		for i := range plan.Layouts {
			layout := &plan.Layouts[i]
			var ports [][]int
			for _, seat := range layout.Seats {
				ports = append(ports, seat.Ports)
			}
			if again := plan.Predict(layout, ports); !near(again.Relative, layout.Prediction.Relative) {
				t.Fatalf("the plan predicts %+v, and its seats give %+v", layout.Prediction, again)
			}
		}
	})
}

// Nodes here differ in network, planes, GPUs and speed by far more than a site's would.
func TestOddClustersArePlannedOrRefused(t *testing.T) {
	fabrics := []topology.Fabric{subnet("1"), subnet("1"), subnet("2"), subnet("3"), {Network: topology.RoCE}}
	rapid.Check(t, func(t *rapid.T) {
		nodes := make([]*topology.Node, rapid.IntRange(1, 3).Draw(t, "hosts"))
		for i := range nodes {
			node := randomNode(t, 3, 2, 4, 6)
			for _, port := range node.Ports() {
				port.Fabric = rapid.SampledFrom(fabrics).Draw(t, "fabric")
				port.Rate = rapid.SampledFrom([]topology.Speed{topology.UnknownSpeed, 10, 200}).Draw(t, "rate")
			}
			for g := range rapid.IntRange(1, 4).Draw(t, "GPUs") {
				beside := rapid.SampledFrom(node.Cards).Draw(t, "beside").Attachment
				node.GPUs = append(node.GPUs, topology.GPU{Attachment: beside, Vendor: topology.NVIDIA, Index: g})
			}
			nodes[i] = node
		}
		job := placement.Job{
			Mapping: mapping.Spec{MapBy: mapping.MapBy{Object: rapid.SampledFrom([]mapping.Object{mapping.Default, mapping.Rail}).Draw(t, "map")}},
			Options: placement.Options{
				Policy:          rapid.SampledFrom([]placement.Policy{placement.Auto, placement.Nearest, placement.Local}).Draw(t, "policy"),
				PortsPerRank:    rapid.IntRange(0, 5).Draw(t, "ports"),
				MaxPortsPerRank: rapid.IntRange(0, 2).Draw(t, "library's limit"),
				GPUsPerRank:     rapid.IntRange(0, 2).Draw(t, "GPUs per rank"),
			},
		}
		plan, err := attempt(job, nodes...)
		if errors.Is(err, fault.Unsatisfiable) {
			return
		}
		if err != nil {
			t.Fatalf("cannot plan: %v", err)
		}
		check(t, plan)
		for i, connected := range plan.ConnectedPorts() {
			for p, load := range plan.Layouts[i].Loads() {
				if load > 0 && !slices.Contains(connected, p) {
					t.Fatalf("port %d is in use, but not among the connected %v", p, connected)
				}
			}
		}
	})
}
