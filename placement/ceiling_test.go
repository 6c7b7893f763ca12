package placement_test

import (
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
func TestDefaultPlansAreNearTheCeilingAndThePeers(t *testing.T) {
	for _, suite := range []struct {
		cardCounts []int
		// fourPorts holds a lone rank's ceiling to four cards, which is all that any rank is given.
		fourPorts bool
	}{{cardCounts: []int{2, 4, 8}}, {cardCounts: []int{2, 3, 4, 5, 6, 7, 8}, fourPorts: true}} {
		logSums, cases, lowest, unlimited := map[string]float64{}, 0.0, 1.0, 0.0
		for _, node := range commonMachines(suite.cardCounts) {
			for _, spec := range commonJobs(node) {
				plan := solve(t, placement.Job{Mapping: spec}, node)
				layout := &plan.Layouts[0]
				share, best := float64(layout.Prediction.WorstShare), ceiling(layout)
				unlimited += math.Log(share / best)
				if suite.fourPorts && spec.Ranks == 1 {
					best = min(best, ceilingOfFourCards(layout))
				}
				if share > 1.0001*best {
					t.Errorf("%s gets %v, above the ceiling of %v", portsOf(plan), share, best)
				}
				for _, peer := range libraryrules.Compare(plan) {
					logSums[peer.Name] += math.Log(share / best * peer.OfPlan)
					lowest = min(lowest, 1/peer.OfPlan)
				}
				cases++
			}
		}
		t.Logf("%v cards: never below %.3f of a peer; %.3f of the unlimited ceiling", suite.cardCounts, lowest, math.Exp(unlimited/cases))
		for _, name := range slices.Sorted(maps.Keys(logSums)) {
			t.Logf("  %s reaches %.3f of the ceiling", name, math.Exp(logSums[name]/cases))
		}
		if mean := math.Exp(logSums["railyard"] / cases); mean < 0.95 || lowest < 0.9 {
			t.Errorf("the plans reach %.3f of the ceiling and %.3f of a peer; want 0.95 and 0.9", mean, lowest)
		}
	}
}

func ceilingOfFourCards(layout *placement.Layout) float64 {
	local := float64(min(4, len(mayUse(layout.Node, layout.Seats[0].CPUs, placement.Local))))
	return float64(placement.PCIeBandwidth(&layout.Node.Cards[0])) * (local + (4-local)*placement.DefaultRemoteFactor)
}
