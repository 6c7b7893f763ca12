package placement_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// On this machine GPU n and mlx5_n share a PCIe switch, two such pairs to a NUMA node.
func TestEachRankGetsTheCardBesideItsGPU(t *testing.T) {
	node := load(t, testenv.Example("eight-rail-gpu.xml"))
	for name, c := range map[string]struct {
		spec        mapping.Spec
		gpus, ranks int
	}{
		"a rank for each GPU":      {mapping.Spec{}, 1, 16},
		"both hosts are used":      {mapping.Spec{Ranks: 12}, 1, 12},
		"two GPUs each":            {mapping.Spec{}, 2, 8},
		"the user's own binding":   {mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Socket, PerObject: 4}, BindTo: mapping.BindTo{Object: mapping.Socket}}, 1, 16},
		"two ranks share each GPU": {mapping.Spec{MapBy: mapping.MapBy{Object: mapping.GPU, PerObject: 2}}, 1, 32},
	} {
		t.Run(name, func(t *testing.T) {
			plan := solve(t, placement.Job{Mapping: c.spec, Options: placement.Options{GPUsPerRank: c.gpus}}, node, node)
			if plan.Size() != c.ranks {
				t.Fatalf("%d ranks; want %d", plan.Size(), c.ranks)
			}
			users := map[string]int{}
			for rank := range plan.Ranks() {
				var want []string
				for _, g := range rank.GPUs {
					want = append(want, fmt.Sprintf("mlx5_%d:1", node.GPUs[g].Index))
					users[fmt.Sprint(rank.Host, g)]++
					if !node.LocalCPUs(node.GPUs[g].Attachment).Intersects(rank.CPUs) {
						t.Errorf("rank %d on CPUs %v is away from GPU %d", rank.Number, rank.CPUs, g)
					}
				}
				if got := rank.Layout.PortNames(rank.Seat); len(want) != c.gpus || strings.Join(got, " ") != strings.Join(want, " ") {
					t.Errorf("rank %d with GPUs %v has %v; want %v", rank.Number, rank.GPUs, got, want)
				}
			}
			if want := min(16, c.ranks*c.gpus); len(users) != want {
				t.Errorf("%d GPUs are in use; want %d", len(users), want)
			}
		})
	}
}

func TestTooFewGPUs(t *testing.T) {
	node, options := load(t, testenv.Example("eight-rail-gpu.xml")), placement.Options{GPUsPerRank: 1}
	for _, spec := range []mapping.Spec{{Ranks: 9}, byCore(9, mapping.Core)} {
		_, err := attempt(placement.Job{Mapping: spec, Options: options}, node)
		wantRefusal(t, err, fault.Unsatisfiable, "GPUs", "--oversubscribe")
	}
	_, err := attempt(placement.Job{Options: options}, withCards(0))
	wantRefusal(t, err, fault.Unsatisfiable, "n1 has 0 GPUs")
}

func TestAGPUDoesNotHoldItsRankToAFarSlowerPort(t *testing.T) {
	node := machines.New(2, 1, 8)
	machines.AddCard(node, 0, 1, machines.Gen3x8/2)
	machines.AddCard(node, 1, 1, machines.Gen4x16)
	node.GPUs = []topology.GPU{{Attachment: topology.Attachment{PCI: "0000:40:00.0", NUMA: []int{0}}, Vendor: topology.NVIDIA}}
	plan := solve(t, placement.Job{Options: placement.Options{GPUsPerRank: 1}}, node)
	wantPorts(t, plan, "mlx5_1:1")
	wantCause(t, plan, 0, 0, placement.CauseSlow)
}
