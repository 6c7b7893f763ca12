package libraryrules_test

import (
	"math"
	"testing"

	"github.com/railyard-hpc/railyard/internal/diagnose/libraryrules"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestEachRuleLosesWhereItIsKnownTo(t *testing.T) {
	for name, c := range map[string]struct {
		cards []int
		mapBy mapping.Object
		ranks int
		want  map[string]float64
	}{
		// Ranks alternate over the sockets, and so do their local ranks, by which MPICH picks.
		"two cards on each socket": {[]int{0, 0, 1, 1}, mapping.Socket, 4, map[string]float64{"openib": 1, "ompi-ofi": 1, "mpich": 0.5, "ucx": 1}},
		"four cards on one socket": {[]int{0, 0, 0, 0}, mapping.Core, 4, map[string]float64{"openib": 1, "ompi-ofi": 1, "mpich": 1, "ucx": 0.5}},
		// openib puts both ranks on the card that it knows nothing about; UCX splits each over both cards.
		"a card of unknown locality": {[]int{machines.Unknown, 1}, mapping.Socket, 2, map[string]float64{"openib": 0.5, "ucx": 1}},
	} {
		node := machines.New(2, 1, 8)
		for _, numa := range c.cards {
			machines.AddCard(node, numa, 1, machines.Gen4x16)
		}
		plan, err := placement.Solve(t.Context(), placement.Job{
			Hosts:   []mapping.Host{{Name: "n1"}},
			Mapping: mapping.Spec{Ranks: c.ranks, MapBy: mapping.MapBy{Object: c.mapBy}, BindTo: mapping.BindTo{Object: mapping.Core}},
			Options: placement.Options{PortsPerRank: 1},
		}, []*topology.Node{node})
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]float64{}
		for _, result := range libraryrules.Compare(plan) {
			got[result.Name] = result.OfPlan
		}
		for peer, want := range c.want {
			if math.Abs(got[peer]-want) > 1e-6 {
				t.Errorf("%s: %s gets %v of the plan; want %v", name, peer, got[peer], want)
			}
		}
	}
}
