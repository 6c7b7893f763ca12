package placement_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// onFabrics returns a node with a card for each fabric, on alternate sockets.
func onFabrics(fabrics ...topology.Fabric) *topology.Node {
	node := machines.New(2, 1, 8)
	for c, fabric := range fabrics {
		machines.AddCard(node, c%2, 1, machines.Gen4x16).Ports[0].Fabric = fabric
	}
	return node
}

func subnet(last string) topology.Fabric {
	return topology.Fabric{Network: topology.InfiniBand, SubnetPrefix: "fe80:0000:0000:000" + last}
}

func twoPerHost(options placement.Options) placement.Job {
	return placement.Job{Hosts: []mapping.Host{{Name: "n1", Slots: 2}, {Name: "n2", Slots: 2}}, Mapping: byCore(4, mapping.Socket), Options: options}
}

func TestChoiceOfNetwork(t *testing.T) {
	type card struct{ link, rate topology.Speed }
	for name, c := range map[string]struct {
		infiniBand, ethernet card
		want                 topology.Network
	}{
		"a tie in rates":            {card{rate: 100}, card{rate: 100}, topology.InfiniBand},
		"a faster rate":             {card{rate: 100}, card{rate: 200}, topology.RoCE},
		"a slow port in a big slot": {card{machines.Gen3x8, 56}, card{machines.Gen5x16, 25}, topology.InfiniBand},
		"four times the PCIe":       {card{link: machines.Gen3x16}, card{link: machines.Gen5x16}, topology.InfiniBand},
		"eight times the PCIe":      {card{link: machines.Gen3x8}, card{link: machines.Gen5x16}, topology.RoCE},
		"nothing known":             {card{}, card{}, topology.InfiniBand},
	} {
		node := onFabrics(topology.Fabric{Network: topology.RoCE}, subnet("0"))
		for i, speeds := range []card{c.ethernet, c.infiniBand} {
			node.Cards[i].Link, node.Cards[i].Ports[0].Rate = speeds.link, speeds.rate
		}
		if plan := solve(t, placement.Job{}, node); plan.Network != c.want {
			t.Errorf("%s: the job takes %s; want %s", name, plan.Network, c.want)
		}
	}
}

// An export has no rates, so only their place tells eight RoCE rails from management ports in wide slots.
func TestRailsBesideTheGPUsBeatInfiniBandForStorage(t *testing.T) {
	node := onFabrics(append(slices.Repeat([]topology.Fabric{{Network: topology.RoCE}}, 8), subnet("0"), subnet("0"))...)
	for c := range 8 {
		node.Cards[c].Bridges = []string{"host bridge", fmt.Sprint("root port ", c)}
		node.GPUs = append(node.GPUs, topology.GPU{Attachment: node.Cards[c].Attachment, Vendor: topology.NVIDIA, Index: c})
	}
	if plan := solve(t, placement.Job{}, node); plan.Network != topology.RoCE {
		t.Errorf("with a RoCE card on each GPU's switch, the job takes %s", plan.Network)
	}
	node.GPUs[0].Bridges = []string{"host bridge", "another root port"}
	if plan := solve(t, placement.Job{}, node); plan.Network != topology.InfiniBand {
		t.Errorf("with a GPU that has none, the job takes %s", plan.Network)
	}
}

func TestIsolatedPlanes(t *testing.T) {
	both := onFabrics(subnet("1"), subnet("2"))
	wantPorts(t, solve(t, twoPerHost(placement.Options{}), both, both),
		"mlx5_0:1+mlx5_1:1 mlx5_1:1+mlx5_0:1 mlx5_0:1+mlx5_1:1 mlx5_1:1+mlx5_0:1")
	// With one port each, all ranks must be on one plane to reach each other.
	wantPorts(t, solve(t, twoPerHost(placement.Options{PortsPerRank: 1}), both, both), "mlx5_0:1 mlx5_0:1 mlx5_0:1 mlx5_0:1")

	plan := solve(t, twoPerHost(placement.Options{}), both, onFabrics(subnet("2"), subnet("3")))
	wantPorts(t, plan, "mlx5_1:1 mlx5_1:1 mlx5_0:1 mlx5_0:1")
	wantCause(t, plan, 0, 0, placement.CauseOtherFabric)
}

func TestWhatTellsFabricsApart(t *testing.T) {
	managed := func(lid uint32) topology.Fabric {
		f := subnet("0")
		f.ManagerLID = lid
		return f
	}
	roce := func(prefix string) topology.Fabric {
		return topology.Fabric{Network: topology.RoCE, IPSubnet: netip.MustParsePrefix(prefix)}
	}
	named := func(f topology.Fabric, name string) topology.Fabric {
		f.Name = name
		return f
	}
	for name, c := range map[string]struct {
		a, b   topology.Fabric
		shared bool
	}{
		"prefixes":                 {subnet("1"), subnet("2"), false},
		"a manager that has moved": {managed(1), managed(2), true},
		"IP subnets":               {roce("10.0.1.0/24"), roce("10.0.2.0/24"), false},
		"networks":                 {subnet("0"), roce("10.0.1.0/24"), false},
		"names split":              {named(subnet("0"), "a"), named(subnet("0"), "b"), false},
		"names join":               {named(subnet("1"), "a"), named(subnet("2"), "a"), true},
		"one manager is unknown":   {managed(1), subnet("0"), true},
		"one prefix is unknown":    {topology.Fabric{Network: topology.InfiniBand}, managed(1), true},
		"one IP subnet is unknown": {topology.Fabric{Network: topology.RoCE}, roce("10.0.1.0/24"), true},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := attempt(twoPerHost(placement.Options{}), onFabrics(c.a), onFabrics(c.b))
			if !c.shared {
				wantRefusal(t, err, fault.Unsatisfiable, "share no fabric", "n1 on", "n2 on")
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAHostWithoutPorts(t *testing.T) {
	dead := changed(withCards(0), 0, func(p topology.PortRef) { p.State = topology.Down })
	_, err := attempt(twoPerHost(placement.Options{}), withCards(0), dead)
	wantRefusal(t, err, fault.Unsatisfiable, "n2", "mlx5_0:1 is down")

	_, err = attempt(twoPerHost(placement.Options{Exclude: []string{"mlx5_0"}}), withCards(0), withCards(0))
	wantRefusal(t, err, fault.Unsatisfiable, "mlx5_0:1 is excluded", "change --include or --exclude")

	// It does no harm when it gets no ranks, or has the job to itself.
	solve(t, placement.Job{Mapping: byCore(2, mapping.Core)}, withCards(0), dead)
	wantPorts(t, solve(t, placement.Job{Mapping: byCore(2, mapping.Core)}, dead), " ")
	wantPorts(t, solve(t, placement.Job{Mapping: byCore(2, mapping.Core)}, withCards()), " ")
}

func TestAPlaneWithMoreCardsTakesMoreOfARanksPorts(t *testing.T) {
	node := onFabrics(subnet("1"), subnet("1"), subnet("1"), subnet("2"), subnet("2"))
	const all = "mlx5_0:1+mlx5_2:1+mlx5_4:1+mlx5_1:1+mlx5_3:1 mlx5_1:1+mlx5_3:1+mlx5_0:1+mlx5_2:1+mlx5_4:1"
	for _, asked := range []int{5, 9} {
		plan := solve(t, placement.Job{Mapping: byCore(2, mapping.Socket), Options: placement.Options{PortsPerRank: asked}}, node)
		wantPorts(t, plan, all)
		if plan.PortsPerRank != 5 {
			t.Errorf("asked for %d: the plan counts %d ports per rank; want the 5 that ranks have", asked, plan.PortsPerRank)
		}
	}
}

func TestMapByRailAimsAtTheJobsFabric(t *testing.T) {
	roce := topology.Fabric{Network: topology.RoCE}
	for name, nodes := range map[string][]*topology.Node{
		"a network that the other host lacks": {onFabrics(subnet("0"), roce), onFabrics(roce, roce)},
		"a plane that the other host lacks":   {onFabrics(subnet("1"), subnet("2")), onFabrics(subnet("2"))},
	} {
		job := twoPerHost(placement.Options{})
		job.Mapping = byCore(4, mapping.Rail)
		for rank := range solve(t, job, nodes...).Ranks() {
			if rank.Distance() != topology.SameNUMANode {
				t.Errorf("%s: rank %d on CPUs %s is at distance %s from its port", name, rank.Number, rank.CPUs, rank.Distance())
			}
		}
	}
}

func TestHostsThatPlanAloneTakeTheSamePlane(t *testing.T) {
	job := placement.Job{Mapping: byCore(1, mapping.Core), Options: placement.Options{MaxPortsPerRank: 1}}
	wantPorts(t, solve(t, job, onFabrics(subnet("1"), subnet("2"))), "mlx5_0:1")
	wantPorts(t, solve(t, job, onFabrics(subnet("2"), subnet("1"))), "mlx5_1:1")
}

func TestAPlanKeepsThePlannersFabricMap(t *testing.T) {
	plan := solve(t, twoPerHost(placement.Options{}), onFabrics(subnet("1"), subnet("2")), onFabrics(subnet("1"), subnet("2")))
	if copied := *plan; copied.FabricMap() != plan.FabricMap() {
		t.Error("the hosts were surveyed again")
	}
}
