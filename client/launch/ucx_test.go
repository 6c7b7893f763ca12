package launch_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// rated has four sockets, and a card of 100 Gb/s on each of those given.
func rated(sockets ...int) *topology.Node {
	n := machines.New(4, 1, 4)
	for _, socket := range sockets {
		machines.AddCard(n, socket, 1, machines.Gen4x16).Ports[0].Rate = 100
	}
	return n
}

func TestUCXIsToldWhichPortToPrefer(t *testing.T) {
	const (
		// 90 Gb/s is 10728 of UCX's megabytes a second.
		first, second = "mlx5_0:10728MBs,mlx5_1:10727MBs", "mlx5_0:10727MBs,mlx5_1:10728MBs"
		blind         = " default"
	)
	changed := func(change func(int, *topology.Port)) *topology.Node { return eachPort(rated(0, 0), change) }
	oneDevice := rated(0)
	oneDevice.Cards[0].Ports = append(oneDevice.Cards[0].Ports, oneDevice.Cards[0].Ports[0])
	oneDevice.Cards[0].Ports[1].Number = 2
	narrow := rated(0, 0)
	narrow.Cards[0].Link, narrow.Cards[1].Link = machines.Gen3x8, machines.Gen3x8
	for name, test := range map[string]struct {
		node *topology.Node
		want []string
	}{
		"cards equally near":      {rated(0, 0), []string{first, second, first}},
		"a far card":              {rated(0, 1), []string{first, second + blind, first}},
		"GPUs keep their places":  {withGPUs(rated(0, 1), topology.AMD), []string{first, second, first}},
		"the slot is the limit":   {narrow, []string{"mlx5_0:6723MBs,mlx5_1:6722MBs"}},
		"one port for each rank":  {rated(0, 0), []string{"", ""}},
		"ports refuse each other": {machines.MakeRoCE(rated(0, 0), true), []string{"", "", ""}},
		"unknown rates":           {changed(func(_ int, p *topology.Port) { p.Rate = 0 }), []string{"", "", ""}},
		"unlike rates":            {changed(func(i int, p *topology.Port) { p.Rate += topology.Speed(i) }), []string{"", "", ""}},
		"two ports of one device": {oneDevice, []string{"", "", ""}},
		"planes": {
			eachPort(rated(0, 1), func(_ int, p *topology.Port) { p.Fabric.SubnetPrefix = "fe80:0000:0000:000" + p.Device[5:] }),
			[]string{first, second + blind},
		},
	} {
		spec := mapping.Spec{Ranks: len(test.want), MapBy: mapping.MapBy{Object: mapping.Core}, BindTo: mapping.BindTo{Object: mapping.Core}}
		plan := solve(t, spec, placement.Options{}, test.node)
		for rank, want := range test.want {
			variables := variablesOf(t, plan, launch.Settings{}, rank)
			if got := strings.TrimSpace(valueOf(variables, "UCX_IB_PCI_BW") + " " + valueOf(variables, "UCX_TOPO_PRIO")); got != want {
				t.Errorf("%s: rank %d got %q, want %q", name, rank, got, want)
			}
		}
	}
}

func TestUCXIsToldThatRoCEPlanesDoNotMeet(t *testing.T) {
	for routed, want := range map[bool]string{false: "y", true: ""} {
		node := eachPort(rated(0, 0), func(_ int, p *topology.Port) {
			p.Fabric = topology.Fabric{Network: topology.RoCE, Routed: routed, Name: p.Device}
			if !routed {
				p.Fabric.IPSubnet = netip.MustParsePrefix("10." + p.Device[5:] + ".0.0/16")
			}
		})
		variables := variablesOf(t, solve(t, mapping.Spec{Ranks: 2}, placement.Options{}, node), launch.Settings{}, 1)
		if valueOf(variables, "UCX_IB_ROCE_LOCAL_SUBNET") != want || (valueOf(variables, "UCX_IB_PCI_BW") == "") != routed {
			t.Errorf("with routed ports %v, a rank gets %v", routed, variables)
		}
	}
}

// A UCX before 1.22 that sees no distances takes the first device. No rank may end up on a far one that is not its own.
func TestDistancesAreHiddenOnlyWhereAnOlderUCXLosesNothing(t *testing.T) {
	for near, want := range [][]string{{"mlx5_1:1", "mlx5_2:1"}, {"mlx5_0:1"}, {"mlx5_0:1"}} {
		spec := mapping.Spec{Ranks: 3, MapBy: mapping.MapBy{Object: mapping.Core}, BindTo: mapping.BindTo{Object: mapping.Core}}
		plan := solve(t, spec, placement.Options{PortsPerRank: 3}, rated(slices.Insert([]int{1, 2}, near, 0)...))
		var blind []string
		for rank := range plan.Ranks() {
			environment, _ := launch.NewEnvironment(plan, launch.Settings{})
			if valueOf(environment.For(rank.Layout, rank.Seat), "UCX_TOPO_PRIO") != "" {
				blind = append(blind, rank.Layout.HomeName(rank.Seat))
			}
		}
		if !slices.Equal(blind, want) {
			t.Errorf("with mlx5_%d nearest, the ranks at home on %v see no distances; want %v", near, blind, want)
		}
	}
}
