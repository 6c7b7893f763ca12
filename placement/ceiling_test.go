package placement_test

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/internal/diagnose/libraryrules"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// commonMachines have 2 or 4 sockets of 1 or 4 NUMA nodes, with the cards dealt over the sockets.
func commonMachines(cardCounts []int) []*topology.Node {
	var all []*topology.Node
	for _, sockets := range []int{2, 4} {
		for _, numa := range []int{1, 4} {
			for _, cards := range cardCounts {
				node := machines.New(sockets, numa, 24/numa)
				for c := range cards {
					machines.AddCard(node, c%sockets*numa+c/sockets%numa, 1, machines.Gen4x16)
				}
				all = append(all, node)
			}
		}
	}
	return all
}

// commonJobs has each of eight sizes three times: mapped by core, socket and
// NUMA node, unless the size itself says how to map.
func commonJobs(node *topology.Node) []mapping.Spec {
	var jobs []mapping.Spec
	cores := len(node.Cores)
	for _, by := range []mapping.Object{mapping.Core, mapping.Socket, mapping.NUMA} {
		jobs = append(jobs, byCore(len(node.Sockets), mapping.Socket), byCore(len(node.NUMA), mapping.NUMA), byCore(len(node.Cards), mapping.Rail))
		for _, ranks := range []int{1, 6, cores / 4, cores / 2, cores} {
			jobs = append(jobs, byCore(ranks, by))
		}
	}
	return jobs
}

// With -v this prints the modelled figures that docs/planning.md gives.
func TestDefaultPlansAreNearTheCeilingAndTheLibraries(t *testing.T) {
	for _, suite := range []struct {
		cardCounts []int
		want       float64
	}{{[]int{2, 4, 8}, 0.95}, {[]int{2, 3, 4, 5, 6, 7, 8}, 0.93}} {
		logSums, cases, lowest := map[string]float64{}, 0.0, map[string]float64{}
		for _, node := range commonMachines(suite.cardCounts) {
			for _, spec := range commonJobs(node) {
				plan := solve(t, placement.Job{Mapping: spec}, node)
				layout := &plan.Layouts[0]
				share, best := float64(layout.Prediction.WorstShare), ceiling(layout)
				if share > 1.0001*best {
					t.Errorf("%s gets %v, above the ceiling of %v", portsOf(plan), share, best)
				}
				for _, library := range libraryrules.Compare(plan) {
					logSums[library.Name] += math.Log(share / best * library.OfPlan)
					lowest[library.Name] = min(cmp.Or(lowest[library.Name], math.Inf(1)), 1/library.OfPlan)
				}
				cases++
			}
		}
		for _, name := range slices.Sorted(maps.Keys(logSums)) {
			t.Logf("%v cards: %s reaches %.3f of the ceiling, and a plan at least %.3f of it", suite.cardCounts, name, math.Exp(logSums[name]/cases), lowest[name])
		}
		if mean := math.Exp(logSums["railyard"] / cases); mean < suite.want || lowest["ucx"] < 0.95 {
			t.Errorf("the plans reach %.3f of the ceiling and %.3f of UCX; want %v and 0.95", mean, lowest["ucx"], suite.want)
		}
	}
}
