package placement_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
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

// shareAt counts, rank by rank, what the slowest gets of a card when a byte that crosses sockets
// goes at that factor. All cards must be alike and have one port.
func shareAt(factor float64, layout *placement.Layout, portsOf func(placement.Seat) []int) float64 {
	busy := make([]float64, len(layout.Node.Cards))
	for _, seat := range layout.Seats {
		ports := portsOf(seat)
		for _, p := range ports {
			time := 1 / float64(len(ports))
			if !onSocket(layout.Node, seat.CPUs, &layout.Node.Cards[p]) {
				time /= factor
			}
			busy[p] += time
		}
	}
	return 1 / slices.Max(busy)
}

func planned(seat placement.Seat) []int { return seat.Ports }

// twoNearest is UCX's choice among like cards.
func twoNearest(node *topology.Node) func(placement.Seat) []int {
	return func(seat placement.Seat) []int {
		ports := mayUse(node, cpuset.Set{}, placement.Local)
		slices.SortStableFunc(ports, func(p, q int) int {
			return cmp.Compare(plannedDistance(node, seat.CPUs, &node.Cards[p]), plannedDistance(node, seat.CPUs, &node.Cards[q]))
		})
		return ports[:2]
	}
}

func TestNoDefaultPlanFallsBehindUCXWhateverCrossingSocketsCosts(t *testing.T) {
	nodes := commonMachines([]int{2, 4, 8})
	for _, rails := range [][]int{{0, 0}, {0, 0, 1}, {0, 1, 2}, {0, 0, 0, 0}} {
		nodes = append(nodes, withRails(10, rails...))
	}
	for _, node := range nodes {
		for _, by := range []mapping.Object{mapping.Core, mapping.Socket, mapping.NUMA} {
			for ranks := 1; ranks <= len(node.Cores); ranks++ {
				plan, err := attempt(placement.Job{Mapping: byCore(ranks, by)}, node)
				if err != nil {
					t.Fatal(err)
				}
				for _, factor := range []float64{1, 0.7, 0.5} {
					layout := &plan.Layouts[0]
					if got := shareAt(factor, layout, planned) / shareAt(factor, layout, twoNearest(node)); got < 0.9499 {
						t.Errorf("%d ranks by %s on %d cards get %.3f of UCX at a factor of %v: %s", ranks, by, len(node.Cards), got, factor, portsOf(plan))
					}
				}
			}
		}
	}
}

func TestAnExtraPortMustPayForItself(t *testing.T) {
	for ranks, want := range map[int]int{11: 2, 12: 1, 47: 2, 51: 1} {
		node := machines.New(1, 1, 64)
		machines.AddCard(node, 0, 1, machines.Gen4x16)
		machines.AddCard(node, 0, 1, machines.Gen4x16)
		if plan := solve(t, placement.Job{Mapping: byCore(ranks, mapping.Core)}, node); plan.PortsPerRank != want {
			t.Errorf("%d ranks beside two cards get %d ports; want %d", ranks, plan.PortsPerRank, want)
		}
	}
}

func TestOnlyAKnownRemoteFactorTiltsTheLoad(t *testing.T) {
	for _, rate := range []topology.Speed{10, 200} {
		for factor, want := range map[float64][]int{0: {6, 6}, 1: {6, 6}, 0.7: {7, 5}, 0.5: {8, 4}} {
			plan := solve(t, placement.Job{Mapping: byCore(12, mapping.Core), Options: placement.Options{RemoteFactor: factor}}, withRails(rate, 0, 1))
			if loads := plan.Layouts[0].Loads(); !slices.Equal(loads, want) {
				t.Errorf("cards of %v at a factor of %v are loaded %v; want %v", rate, factor, loads, want)
			}
		}
	}
}

func TestLocalSpreadsTheFarRanksOverTheCards(t *testing.T) {
	node := machines.New(2, 1, 16)
	machines.AddCard(node, 0, 1, machines.Gen3x16)
	machines.AddCard(node, 0, 1, machines.Gen3x16)
	plan := solve(t, placement.Job{Mapping: byCore(32, mapping.Core), Options: placement.Options{Policy: placement.Local}}, node)
	if got := plan.Layouts[0].Prediction.WorstShare.String(); got != "5.81 Gb/s" {
		t.Errorf("the slowest rank gets %s; want 5.81", got)
	}
}

func TestSpeedsThatDifferByRoundingTie(t *testing.T) {
	narrow, wide := topology.Card{Link: 63.02}, topology.Card{Link: 126.03}
	if a, b := 2*placement.PCIeBandwidth(&narrow), placement.PCIeBandwidth(&wide); a != b {
		t.Errorf("two narrow links carry %v, and one twice as wide %v", float64(a), float64(b))
	}
}

func TestHomesAreBalancedAsIfEachRankHadOnePort(t *testing.T) {
	for _, node := range commonMachines([]int{2, 3, 4, 8}) {
		for ranks := 1; ranks <= 24; ranks++ {
			layout := &solve(t, placement.Job{Mapping: byCore(ranks, mapping.Core)}, node).Layouts[0]
			homes, inUse := make([]int, len(node.Cards)), 0
			for _, seat := range layout.Seats {
				homes[seat.Ports[seat.Home]]++
			}
			for _, load := range layout.Loads() {
				inUse += min(load, 1)
			}
			// A near card may rightly carry more than a far one, if it does so in the plan too.
			if most := slices.Max(homes); len(layout.Seats[0].Ports) > 1 && most > max((ranks+inUse-1)/inUse, slices.Max(layout.Loads())/len(layout.Seats[0].Ports)+1) {
				t.Errorf("%d ranks with the loads %v have the homes %v", ranks, layout.Loads(), homes)
			}
		}
	}
	plan := solve(t, placement.Job{Mapping: byCore(3, mapping.Core)}, withCards(0, 0))
	var homes []string
	for rank := range plan.Ranks() {
		homes = append(homes, rank.Layout.HomeName(rank.Seat))
	}
	if want := []string{"mlx5_0:1", "mlx5_1:1", "mlx5_0:1"}; plan.PortsPerRank != 2 || !slices.Equal(homes, want) {
		t.Errorf("three ranks with %d ports have the homes %v; want two ports and %v", plan.PortsPerRank, homes, want)
	}
}

// unlikeHosts returns hosts with eight cards each, no two of which have the same rates.
func unlikeHosts(count int) []*topology.Node {
	random := rand.New(rand.NewPCG(1, 2))
	nodes := make([]*topology.Node, count)
	for i := range nodes {
		nodes[i] = machines.New(2, 2, 12)
		for c := range 8 {
			port := &machines.AddCard(nodes[i], c/2, 1, machines.Gen5x16).Ports[0]
			port.Rate = topology.Speed(200+100*random.IntN(3)) + topology.Speed(i)/1e4
			if random.IntN(8) == 0 && c > 0 {
				port.State = topology.Down
			}
		}
	}
	return nodes
}

func BenchmarkUnlikeHosts(b *testing.B) {
	for _, hosts := range []int{100, 1000, 2500} {
		nodes := unlikeHosts(hosts)
		for _, ports := range []int{1, 0} {
			b.Run(fmt.Sprintf("hosts=%d/ports=%d", hosts, ports), func(b *testing.B) {
				for b.Loop() {
					if _, err := attempt(placement.Job{Options: placement.Options{PortsPerRank: ports}}, nodes...); err != nil {
						b.Fatal(err)
					}
				}
			})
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
