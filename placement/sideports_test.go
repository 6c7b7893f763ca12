package placement_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func flat(number int) topology.Fabric {
	return topology.Fabric{Network: topology.RoCE, IPSubnet: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(number)}), 16)}
}

// railedNode has 2, 4 or 8 like rails on one fabric or on two planes, and a GPU beside each.
func railedNode(t *rapid.T) *topology.Node {
	node := machines.New(2, rapid.IntRange(1, 2).Draw(t, "NUMA nodes"), 8)
	planes := rapid.SampledFrom([][]topology.Fabric{
		{subnet("0")}, {subnet("0"), subnet("1")}, {flat(0)}, {flat(0), flat(1)}, {{Network: topology.RoCE, Routed: true}},
	}).Draw(t, "planes")
	rails, rate := 2*len(planes)<<rapid.IntRange(0, 1).Draw(t, "doublings"), rapid.SampledFrom([]topology.Speed{100, 200, 400}).Draw(t, "rate")
	for rail := range rails {
		card := machines.AddCard(node, rail*len(node.NUMA)/rails, 1, machines.Gen5x16)
		card.Bridges = []string{fmt.Sprint("switch", rail)}
		card.Ports[0].Fabric, card.Ports[0].Rate = planes[rail%len(planes)], rate
		node.GPUs = append(node.GPUs, topology.GPU{Attachment: card.Attachment, Vendor: topology.NVIDIA, Index: rail})
	}
	return node
}

// addSidePorts plugs in cards that are not for jobs, anywhere in PCI order, and names them all side_N.
func addSidePorts(t *rapid.T, railed *topology.Node) *topology.Node {
	node, rail := railed.WithOwnCards(), railed.Cards[0].Ports[0]
	storage := subnet("9")
	if rail.Fabric.Network == topology.RoCE {
		storage = flat(9)
	}
	kinds := map[string]func(*topology.Port){
		"management":    func(p *topology.Port) { p.Unfit = topology.ManagementOnly },
		"NVSwitch":      func(p *topology.Port) { p.Unfit, p.Fabric = topology.BoardInternal, subnet("0") },
		"no GID":        func(p *topology.Port) { p.Unfit, p.Fabric = topology.NoGID, topology.Fabric{Network: topology.RoCE} },
		"no address":    func(p *topology.Port) { p.Fabric = topology.Fabric{Network: topology.RoCE} },
		"storage":       func(p *topology.Port) { p.Fabric = storage },
		"slow":          func(p *topology.Port) { p.Rate /= 4 },
		"slow Ethernet": func(p *topology.Port) { p.Fabric, p.Rate = flat(90), 25 },
	}
	names := []string{"management", "NVSwitch", "no GID", "no address", "storage", "slow", "slow Ethernet"}
	for i, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, len(names), rapid.ID).Draw(t, "side ports") {
		card := *machines.AddCard(node, rapid.IntRange(0, len(node.NUMA)-1).Draw(t, "place"), 1, machines.Gen5x16)
		port := &card.Ports[0]
		port.Device, port.Fabric, port.Rate = fmt.Sprint("side_", i), rail.Fabric, rail.Rate
		kinds[name](port)
		node.Cards = slices.Insert(node.Cards[:len(node.Cards)-1], rapid.IntRange(0, len(node.Cards)-1).Draw(t, "slot"), card)
	}
	return node
}

func TestPortsThatAreNotForJobsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := railedNode(t)
		busy := addSidePorts(t, plain)
		job := placement.Job{Options: placement.Options{GPUsPerRank: 1}}
		if ranks := rapid.IntRange(0, 16).Draw(t, "ranks on each host, or one for each GPU"); ranks > 0 {
			job = placement.Job{Hosts: []mapping.Host{{Name: "n1", Slots: ranks}, {Name: "n2", Slots: ranks}}, Mapping: randomMapping(t, 1)}
			job.Mapping.Ranks = 2 * ranks
		}
		// Only the second host has them, or both.
		plan := solve(t, job, rapid.SampledFrom([]*topology.Node{plain, busy}).Draw(t, "first host"), busy)
		if got, want := portsOf(plan), portsOf(solve(t, job, plain, plain)); got != want {
			t.Fatalf("the ranks get\n%s\nand without the side ports\n%s", got, want)
		}
		wantAFabricInCommon(t, plan)
		for _, family := range []launch.Family{launch.OpenMPI, launch.MPICH, launch.MVAPICH, launch.IntelMPI} {
			environment, err := launch.NewEnvironment(plan, launch.Settings{Library: launch.Library{Family: family}})
			if err != nil {
				t.Fatal(err)
			}
			for rank := range plan.Ranks() {
				if variables := fmt.Sprint(environment.For(rank.Layout, rank.Seat)); strings.Contains(variables, "side_") {
					t.Fatalf("under %s rank %d gets %s", family, rank.Number, variables)
				}
			}
		}
	})
}

// wantAFabricInCommon holds for the ranks' ports, and for their homes alone.
func wantAFabricInCommon(t tester, plan *placement.Plan) {
	fabricOf := func(rank placement.Rank, p int) topology.Fabric { return rank.Layout.Node.Ports()[p].Fabric }
	first, _ := plan.Rank(0)
	for rank := range plan.Ranks() {
		if a, b := fabricOf(first, first.Ports[first.Home]), fabricOf(rank, rank.Ports[rank.Home]); a != b {
			t.Fatalf("rank 0 has its home on %s, and rank %d on %s", a, rank.Number, b)
		}
	}
}

func TestASlowPortsAddressDoesNotRuleOutRailsWithoutOne(t *testing.T) {
	node := onFabrics(topology.Fabric{Network: topology.RoCE}, topology.Fabric{Network: topology.RoCE}, flat(90))
	node.Cards[2].Link = machines.Gen3x4
	wantPorts(t, solve(t, twoPerHost(placement.Options{}), node, node), "mlx5_0:1 mlx5_1:1 mlx5_0:1 mlx5_1:1")
}

func TestPlanesThatShareAPrefixAreNotGivenToOneRank(t *testing.T) {
	managed := func(lid uint32) topology.Fabric {
		f := subnet("0")
		f.ManagerLID = lid
		return f
	}
	node := onFabrics(managed(1), managed(7))
	plan := solve(t, twoPerHost(placement.Options{}), node, node)
	wantPorts(t, plan, "mlx5_0:1 mlx5_0:1 mlx5_0:1 mlx5_0:1")
	wantCause(t, plan, 1, 1, placement.CauseOtherPlane)
	if connected := plan.ConnectedPorts()[0]; len(connected) != 2 {
		t.Errorf("NCCL, which keeps to rails, is left the ports %v; want both", connected)
	}
}

func TestASecondPlaneMustAddBandwidth(t *testing.T) {
	node := machines.New(1, 1, 4)
	machines.AddCard(node, 0, 2, machines.Gen3x8).Ports[1].Fabric = subnet("1")
	wantPorts(t, solve(t, twoPerHost(placement.Options{}), node, node), "mlx5_0:1 mlx5_0:1 mlx5_0:1 mlx5_0:1")
}

func TestADrainMakesNoPlaneAStorageFabric(t *testing.T) {
	node := changed(onFabrics(subnet("1"), subnet("1"), subnet("2"), subnet("2")), 3, func(p topology.PortRef) { p.Drain = &topology.Drain{} })
	if plan := solve(t, twoPerHost(placement.Options{}), node, node); len(plan.Fabrics) != 2 {
		t.Errorf("the job keeps to %v", plan.Fabrics)
	}
}

func TestNamingSomePortsChangesNoPlan(t *testing.T) {
	node := withCards(0, 0, 0, 0, 1, 1, 1, 1)
	want := portsOf(solve(t, placement.Job{}, node, node))
	node.Cards[0].Ports[0].Fabric.Name, node.Cards[1].Ports[0].Fabric.Name = "compute", "compute"
	plan := solve(t, placement.Job{}, node, node)
	wantPorts(t, plan, want)
	if !plan.Assumes() {
		t.Error("six ports are taken for proven without a name")
	}
}

func TestASharedCableIsCountedOnce(t *testing.T) {
	for rate, want := range map[topology.Speed][2]string{100: {"100 Gb/s", "50 Gb/s"}, topology.UnknownSpeed: {"112.8 Gb/s", "56.4 Gb/s"}} {
		// One card with two cables and a PCIe link to each socket.
		node := machines.New(2, 1, 8)
		for socket := range 2 {
			card := machines.AddCard(node, socket, 2, machines.Gen3x16)
			for p := range card.Ports {
				card.Ports[p].Cable, card.Ports[p].Rate = p+1, rate
			}
		}
		wantPorts(t, solve(t, placement.Job{Mapping: byCore(2, mapping.Socket)}, node), "mlx5_0:1 mlx5_1:2")
		for i, ranks := range []int{2, 4} {
			if got := solve(t, placement.Job{Mapping: byCore(ranks, mapping.Socket)}, node).Layouts[0].Prediction.WorstShare.String(); got != want[i] {
				t.Errorf("%d ranks on cables of %v get %s; want %s", ranks, rate, got, want[i])
			}
		}
	}
}

func TestALoneRankGetsBothWaysOntoACableThatOneCannotFill(t *testing.T) {
	for _, rate := range []topology.Speed{200, topology.UnknownSpeed} {
		node := machines.New(1, 1, 8)
		for range 2 {
			port := &machines.AddCard(node, 0, 1, machines.Gen3x16).Ports[0]
			port.Cable, port.Rate = 1, rate
		}
		plan := solve(t, placement.Job{Mapping: byCore(1, mapping.Core)}, node)
		wantPorts(t, plan, "mlx5_0:1+mlx5_1:1")
		if got := plan.Layouts[0].Prediction.WorstShare; got > 200 {
			t.Errorf("a cable of %v is promised %v", rate, got)
		}
	}
}

func solveHost(t *testing.T, part placement.HostPart) *placement.Plan {
	t.Helper()
	part.Host = "n1"
	plan, err := placement.SolveHost(t.Context(), part, placement.Options{})
	if err != nil {
		t.Fatal(err)
	}
	check(t, plan)
	return plan
}

func TestAHostThatChoosesAloneDropsNoPlane(t *testing.T) {
	lostOne := changed(onFabrics(subnet("1"), subnet("1"), subnet("2"), subnet("2")), 3, func(p topology.PortRef) { p.State = topology.Down })
	for node, planes := range map[*topology.Node]int{lostOne: 2, onFabrics(subnet("1"), subnet("1"), subnet("2")): 1} {
		if plan := solveHost(t, placement.HostPart{Node: node, Bindings: []cpuset.Set{cpuset.Of(0)}, OtherHosts: true}); len(plan.Fabrics) != planes {
			t.Errorf("the host keeps %v; want %d planes", plan.Fabrics, planes)
		}
	}
}

func TestOtherRanksAreLoad(t *testing.T) {
	busy := map[string]float64{"mlx5_0:1": 8}
	two := []cpuset.Set{cpuset.Of(0), cpuset.Of(1)}
	wantPorts(t, solveHost(t, placement.HostPart{Node: withCards(0, 0), Bindings: two, Load: busy}), "mlx5_1:1 mlx5_1:1")

	plan := solveHost(t, placement.HostPart{Node: withCards(0, 0, 1, 1), Bindings: two[:1], Incomplete: true, Load: busy})
	wantPorts(t, plan, "mlx5_0:1+mlx5_1:1")
	if home := plan.Layouts[0].HomeName(&plan.Layouts[0].Seats[0]); home != "mlx5_1:1" {
		t.Errorf("the home is %s; want the idle card of the socket", home)
	}
}
