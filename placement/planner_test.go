package placement_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// withCards returns two sockets of 8 cores with a single-port card on each of the given NUMA nodes.
func withCards(numa ...int) *topology.Node {
	node := machines.New(2, 1, 8)
	for _, id := range numa {
		machines.AddCard(node, id, 1, machines.Gen4x16)
	}
	return node
}

// changed applies change to one port of a node.
func changed(node *topology.Node, port int, change func(topology.PortRef)) *topology.Node {
	change(node.Ports()[port])
	return node
}

func wantPorts(t *testing.T, plan *placement.Plan, want string) {
	t.Helper()
	if got := portsOf(plan); got != want {
		t.Errorf("ports %q; want %q", got, want)
	}
}

func wantCause(t *testing.T, plan *placement.Plan, rank, port int, want placement.Cause) {
	t.Helper()
	if r, _ := plan.Rank(rank); r.Verdicts[port].Cause != want {
		t.Errorf("rank %d, port %d: cause %q; want %q", rank, port, r.Verdicts[port].Cause, want)
	}
}

func wantRefusal(t *testing.T, err error, kind fault.Kind, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v; want an error of kind %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not mention %q", err, word)
		}
	}
}

func TestFourSocketsUseAllFourPorts(t *testing.T) {
	for _, policy := range []placement.Policy{placement.Auto, placement.Local, placement.Nearest} {
		job := placement.Job{Mapping: byCore(4, mapping.Socket), Options: placement.Options{Policy: policy}}
		plan := solve(t, job, load(t, testenv.Example("four-socket-dual-rail.xml")))
		wantPorts(t, plan, "mlx4_0:1 mlx4_1:1 mlx4_0:2 mlx4_1:2")
		rank, _ := plan.Rank(0)
		if far := rank.Verdicts[2]; far.Cause.Reason() != placement.TooFar || far.Distance != 21 || rank.Distance() != 10 {
			t.Errorf("%s: mlx4_1 is %+v against %v; want too far, 21 against 10", policy, far, rank.Distance())
		}

		plan = solve(t, job, load(t, testenv.Example("four-socket-unknown-locality.xml")))
		// Here mlx4_1 comes first in PCI order.
		wantPorts(t, plan, "mlx4_1:1 mlx4_1:2 mlx4_0:1 mlx4_0:2")
		wantCause(t, plan, 1, 2, placement.CauseUnknownLocality)
		if rank, _ := plan.Rank(2); rank.Distance().Known() {
			t.Errorf("%s: rank 2 is at distance %v from a card of unknown locality", policy, rank.Distance())
		}
	}
}

func TestAutoWeighsSocketsAndPortCounts(t *testing.T) {
	for name, c := range map[string]struct {
		node    *topology.Node
		ranks   int
		options placement.Options
		want    string
	}{
		"a second rank leaves the socket for an idle card": {withCards(0, 1), 2, placement.Options{PortsPerRank: 1}, "mlx5_0:1 mlx5_1:1"},
		"local does not":                      {withCards(0, 1), 2, placement.Options{Policy: placement.Local}, "mlx5_0:1 mlx5_0:1"},
		"nor does auto if remote is too slow": {withCards(0, 1), 2, placement.Options{PortsPerRank: 1, RemoteFactor: 0.5}, "mlx5_0:1 mlx5_0:1"},
		"a lone rank takes both cards":        {withCards(0, 0), 1, placement.Options{}, "mlx5_0:1+mlx5_1:1"},
		"unless the job bounds the number":    {withCards(0, 0), 1, placement.Options{MaxPortsPerRank: 1}, "mlx5_0:1"},
		"and all five":                        {withCards(0, 0, 0, 0, 0), 1, placement.Options{}, "mlx5_0:1+mlx5_1:1+mlx5_2:1+mlx5_3:1+mlx5_4:1"},
		"no split that only tilts the load":   {withCards(0, 1), 4, placement.Options{}, "mlx5_0:1 mlx5_1:1 mlx5_0:1 mlx5_1:1"},
		"like counts where they do as well":   {withCards(0, 0), 3, placement.Options{}, "mlx5_0:1+mlx5_1:1 mlx5_0:1+mlx5_1:1 mlx5_0:1+mlx5_1:1"},
		"a count that is asked for is given":  {withCards(0, 1), 1, placement.Options{PortsPerRank: 2, RemoteFactor: 0.1}, "mlx5_0:1+mlx5_1:1"},
		"but not against the policy":          {withCards(0, 1), 1, placement.Options{PortsPerRank: 2, Policy: placement.Local}, "mlx5_0:1"},
	} {
		t.Run(name, func(t *testing.T) {
			wantPorts(t, solve(t, placement.Job{Mapping: byCore(c.ranks, mapping.Core), Options: c.options}, c.node), c.want)
		})
	}
}

func TestOnlyAPortThatCarriesMoreIsBusier(t *testing.T) {
	for ranks, want := range map[int]placement.Cause{2: placement.CauseTie, 3: placement.CauseLoad} {
		wantCause(t, solve(t, placement.Job{Mapping: byCore(ranks, mapping.Core), Options: placement.Options{PortsPerRank: 1}}, withCards(0, 0)), 1, 0, want)
	}
}

func TestThreePortsAreTriedWhereTwoGainNothing(t *testing.T) {
	plan := solve(t, placement.Job{Mapping: byCore(2, mapping.Core)}, withCards(0, 0, 0))
	if plan.PortsPerRank != 3 || !near(plan.Layouts[0].Prediction.Relative, 1.5) {
		t.Errorf("%d ports give %v of a card; want 3 to give 1.5", plan.PortsPerRank, plan.Layouts[0].Prediction.Relative)
	}
}

func TestTheSlowestHostSetsThePortCount(t *testing.T) {
	node := withCards(0, 0)
	if plan := solve(t, placement.Job{Mapping: byCore(17, mapping.Core)}, node, node); plan.PortsPerRank != 1 {
		t.Errorf("%d ports, although the lone rank on n2 is not the slowest", plan.PortsPerRank)
	}
}

func TestAFarSlowerPortIsLeftOut(t *testing.T) {
	node := func() *topology.Node { return changed(withCards(0, 1), 1, func(p topology.PortRef) { p.Rate = 40 }) }
	for _, policy := range []placement.Policy{placement.Auto, placement.Local, placement.Nearest} {
		plan := solve(t, placement.Job{Mapping: byCore(2, mapping.Socket), Options: placement.Options{Policy: policy}}, node())
		wantPorts(t, plan, "mlx5_0:1 mlx5_0:1")
		wantCause(t, plan, 1, 1, placement.CauseSlow)
	}
	if loads := solve(t, placement.Job{Mapping: byCore(16, mapping.Core)}, node()).Layouts[0].Loads(); loads[1] != 0 {
		t.Errorf("loads %v: the slow port should carry none of many ranks either", loads)
	}
}

func TestUnusablePortsAreFilteredBeforeDistance(t *testing.T) {
	for want, change := range map[placement.Cause]func(topology.PortRef){
		placement.CauseDown:         func(p topology.PortRef) { p.State = topology.Init },
		placement.CauseDrained:      func(p topology.PortRef) { p.Drain = &topology.Drain{Reason: "cable"} },
		placement.CauseSiteExcluded: func(p topology.PortRef) { p.ExcludedBy = "a rule" },
		placement.CauseOtherNetwork: func(p topology.PortRef) { p.Fabric = topology.Fabric{Network: topology.RoCE} },
	} {
		plan := solve(t, placement.Job{Mapping: byCore(1, mapping.Core), Options: placement.Options{Policy: placement.Nearest}}, changed(withCards(0, 1), 0, change))
		wantPorts(t, plan, "mlx5_1:1")
		wantCause(t, plan, 0, 0, want)
	}
}

func TestIncludeAndExcludeMatchExactly(t *testing.T) {
	node := withCards(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
	job := placement.Job{Mapping: byCore(2, mapping.Core), Options: placement.Options{Include: []string{"mlx5_1", "mlx5_2:1", "mlx5_10"}, Exclude: []string{"mlx5_1"}}}
	plan := solve(t, job, node)
	wantPorts(t, plan, "mlx5_2:1 mlx5_10:1")
	wantCause(t, plan, 0, 0, placement.CauseNotIncluded)
	wantCause(t, plan, 0, 1, placement.CauseJobExcluded)

	job.Exclude = []string{"mlx5"}
	_, err := attempt(job, node)
	wantRefusal(t, err, fault.NotFound, `"mlx5"`, "mlx5_0:1")
}

func TestAVirtualFunctionIsNoExtraRail(t *testing.T) {
	node := machines.New(1, 1, 4)
	card := machines.AddCard(node, 0, 2, machines.Gen4x16)
	card.Ports[1].Virtual = true
	job := placement.Job{Mapping: byCore(2, mapping.Core)}
	wantPorts(t, solve(t, job, node), "mlx5_0:1 mlx5_0:1")

	card.Ports = card.Ports[1:]
	wantPorts(t, solve(t, job, node), "mlx5_0:2 mlx5_0:2")
}

func TestAVirtualFunctionIsTheRailWhereOnlyItHasAnAddress(t *testing.T) {
	node := machines.New(1, 1, 4)
	card := machines.AddCard(node, 0, 2, machines.Gen4x16)
	card.Ports[0].Fabric = topology.Fabric{Network: topology.RoCE}
	card.Ports[1].Fabric, card.Ports[1].Virtual = flat(1), true
	wantPorts(t, solve(t, twoPerHost(placement.Options{}), node, node), "mlx5_0:2 mlx5_0:2 mlx5_0:2 mlx5_0:2")
}

func TestLikeRanksSitOnTheSameRailWhateverItIsCalled(t *testing.T) {
	swapped := withCards(0, 0)
	swapped.Cards[0].Ports[0].Device, swapped.Cards[1].Ports[0].Device = "mlx5_1", "mlx5_0"
	job := placement.Job{Hosts: []mapping.Host{{Name: "a", Slots: 2}, {Name: "b", Slots: 2}}, Mapping: byCore(4, mapping.Core)}
	wantPorts(t, solve(t, job, withCards(0, 0), swapped), "mlx5_0:1 mlx5_1:1 mlx5_1:1 mlx5_0:1")
}

func TestMapByRailMovesRanksToTheCards(t *testing.T) {
	node := machines.New(2, 4, 2)
	for _, numa := range []int{1, 3, 5, 7} {
		machines.AddCard(node, numa, 1, machines.Gen4x16)
	}
	plan := solve(t, placement.Job{Mapping: byCore(4, mapping.Rail)}, node)
	wantPorts(t, plan, "mlx5_0:1 mlx5_2:1 mlx5_1:1 mlx5_3:1")
	for rank := range plan.Ranks() {
		if rank.Distance() != 10 {
			t.Errorf("rank %d on CPUs %v is at distance %v", rank.Number, rank.CPUs, rank.Distance())
		}
	}
}

func TestWrongOptionsAreRefused(t *testing.T) {
	for _, options := range []placement.Options{
		{Policy: "fastest"}, {PortsPerRank: -1}, {PortsPerRank: 1 << 40}, {RemoteFactor: 1.5}, {RemoteFactor: math.NaN()}, {GPUsPerRank: -1},
	} {
		_, err := attempt(placement.Job{Options: options}, withCards(0))
		wantRefusal(t, err, fault.Invalid)
	}
}

func TestCancellationReachesTheSolver(t *testing.T) {
	mapped, err := mapping.Map(t.Context(), mapping.Spec{}, []mapping.Host{{Name: "n1"}}, []*topology.Node{withCards(0)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := placement.SolveMapped(ctx, mapped, placement.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v; want the cancellation", err)
	}
}

func TestSeveralPortsTieByPCIOrder(t *testing.T) {
	node := machines.New(2, 1, 8)
	machines.AddCard(node, 0, 2, machines.Gen3x8)
	machines.AddCard(node, 1, 2, machines.Gen3x8)
	wantPorts(t, solve(t, placement.Job{Mapping: byCore(1, mapping.Core), Options: placement.Options{RemoteFactor: 1}}, node), "mlx5_0:1+mlx5_1:1")
}
