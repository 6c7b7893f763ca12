package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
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
					if !node.Sockets[node.SocketsOf(node.GPUs[g].Attachment)[0]].Covers(rank.CPUs) {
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

// withGPUs plugs a GPU into each of those NUMA nodes, and a card on a PCIe switch with every perCard of them.
func withGPUs(node *topology.Node, cacheCores, perCard int, numa ...int) *topology.Node {
	for first := 0; first < len(node.Cores) && cacheCores > 0; first += cacheCores {
		node.L3Caches = append(node.L3Caches, cpuset.Range(first, first+cacheCores-1))
	}
	for g, id := range numa {
		if g%perCard == 0 {
			machines.AddCard(node, id, 1, machines.Gen4x16).Bridges = []string{fmt.Sprint("root", id), fmt.Sprint("switch", g)}
		}
		at := node.Cards[g/perCard].Attachment
		at.PCI, at.NUMA = fmt.Sprintf("0001:%02x:00.0", g), slices.DeleteFunc([]int{id}, func(id int) bool { return id == machines.Unknown })
		node.GPUs = append(node.GPUs, topology.GPU{Attachment: at, Vendor: topology.NVIDIA, Index: g})
	}
	return node
}

// The first three are what the sites' own wrapper scripts give.
func TestGPURanksGetCoresOfTheirOwn(t *testing.T) {
	dgx := withGPUs(machines.New(2, 4, 16), 4, 1, 3, 3, 1, 1, 7, 7, 5, 5)
	levante := withGPUs(machines.New(2, 4, 16), 8, 2, 3, 1, 7, 5)
	deadCard := withGPUs(machines.New(2, 1, 8), 0, 1, 0, 1)
	deadCard.Cards[0].Ports[0].State = topology.Down
	given := func(renumbered bool) mapping.GivenGPUs {
		return mapping.GivenGPUs{Numbers: cpuset.Of(4, 6), Renumbered: renumbered}
	}
	for name, c := range map[string]struct {
		node  *topology.Node
		host  mapping.Host
		mapBy string
		gpus  int
		// want holds CPUs/GPUs/cards for each rank.
		want string
	}{
		"DGX A100":         {node: dgx, want: "32-47/0/0 48-63/1/1 0-15/2/2 16-31/3/3 96-111/4/4 112-127/5/5 64-79/6/6 80-95/7/7"},
		"Levante":          {node: levante, want: "32-63/0/0 0-31/1/0 96-127/2/1 64-95/3/1"},
		"Azure ND A100 v4": {node: withGPUs(machines.New(2, 2, 24), 4, 1, 1, 1, 0, 0, 3, 3, 2, 2), want: "24-35/0/0 36-47/1/1 0-11/2/2 12-23/3/3 72-83/4/4 84-95/5/5 48-59/6/6 60-71/7/7"},

		"a count for each host":     {node: levante, mapBy: "ppr:4:node", want: "32-63/0/0 0-31/1/0 96-127/2/1 64-95/3/1"},
		"sockets in turn":           {node: levante, mapBy: "socket", want: "32-63/0/0 96-127/2/1 0-31/1/0 64-95/3/1"},
		"one rank has every GPU":    {node: dgx, mapBy: "ppr:1:node", gpus: 8, want: "0-127/0-7/0-7"},
		"two GPUs each":             {node: dgx, gpus: 2, want: "32-63/0-1/0-1 0-31/2-3/2-3 96-127/4-5/4-5 64-95/6-7/6-7"},
		"whole caches":              {node: withGPUs(machines.New(1, 1, 64), 8, 1, 0, 0, 0), want: "0-15/0/0 16-39/1/1 40-63/2/2"},
		"caches that are too large": {node: withGPUs(machines.New(1, 1, 32), 16, 1, 0, 0, 0), want: "0-9/0/0 10-20/1/1 21-31/2/2"},
		"GPUs of unknown locality":  {node: withGPUs(machines.New(2, 1, 8), 0, 2, machines.Unknown, machines.Unknown), want: "0-7/0/0 8-15/1/0"},
		"a spare GPU has no card":   {node: deadCard, mapBy: "ppr:1:node", want: "8-15/1/1"},
		"the user's mapping stands": {node: withGPUs(machines.New(2, 1, 8), 0, 2, 0, 0), mapBy: "ppr:1:socket", want: "0-7/0/0 8-15/1/0"},

		"given GPUs":             {node: dgx, host: mapping.Host{GPUs: given(false)}, want: "96-127/4/4 64-95/6/6"},
		"given GPUs in a cgroup": {node: dgx, host: mapping.Host{GPUs: given(true)}, want: "96-127/0/4 64-95/1/6"},
		"given CPUs far from them": {
			node: levante, host: mapping.Host{CPUs: cpuset.Range(49, 64), GPUs: mapping.GivenGPUs{Numbers: cpuset.Of(0, 2)}}, want: "49-56/0/0 57-64/2/1",
		},
	} {
		c.host.Name = "n1"
		job := placement.Job{Hosts: []mapping.Host{c.host}, Options: placement.Options{GPUsPerRank: max(c.gpus, 1)}}
		job.Mapping.MapBy, _ = mapping.ParseMapBy(c.mapBy)
		plan, err := placement.Solve(t.Context(), job, []*topology.Node{c.node})
		testenv.Must(t, err)
		var got []string
		for rank := range plan.Ranks() {
			var gpus []int
			for _, g := range rank.GPUs {
				gpus = append(gpus, rank.Layout.Node.GPUs[g].Index)
			}
			got = append(got, fmt.Sprintf("%s/%s/%s", rank.CPUs, cpuset.Of(gpus...), cpuset.Of(rank.Ports...)))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAnyMachineIsDividedAmongItsGPUs(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		node := machines.New(rapid.IntRange(1, 4).Draw(r, "sockets"), rapid.IntRange(1, 4).Draw(r, "NUMA nodes"), 12*rapid.IntRange(1, 2).Draw(r, "dozens of cores"))
		numa := rapid.SliceOfN(rapid.IntRange(0, len(node.NUMA)-1), 1, 12).Draw(r, "GPUs")
		withGPUs(node, rapid.SampledFrom([]int{0, 3, 4, 6, 12}).Draw(r, "cores per cache"), 1, numa...)
		checkOwnCores(r, solve(t, placement.Job{Options: placement.Options{GPUsPerRank: rapid.IntRange(1, min(3, len(numa))).Draw(r, "GPUs per rank")}}, node))
	})
}

// checkOwnCores fails unless the ranks have, between them and without sharing any, just the CPUs of their GPUs' sockets.
func checkOwnCores(t interface{ Errorf(string, ...any) }, plan *placement.Plan) {
	var used, all cpuset.Set
	for rank := range plan.Ranks() {
		node := rank.Layout.Node
		var sockets cpuset.Set
		for _, g := range rank.GPUs {
			for _, s := range node.SocketsOf(node.GPUs[g].Attachment) {
				sockets = cpuset.Union(sockets, node.Sockets[s])
			}
		}
		if sockets.IsEmpty() {
			sockets = node.CPUs()
		}
		if used.Intersects(rank.CPUs) || !sockets.Covers(rank.CPUs) {
			t.Errorf("rank %d has CPUs %s, with %s in use and its GPUs beside %s", rank.Number, rank.CPUs, used, sockets)
		}
		used, all = cpuset.Union(used, rank.CPUs), cpuset.Union(all, sockets)
	}
	if !used.Equal(all) {
		t.Errorf("the ranks have CPUs %s of %s", used, all)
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
	hosts := []mapping.Host{{Name: "n1", GPUs: mapping.GivenGPUs{Numbers: cpuset.Of(7, 8)}}}
	_, err = placement.Solve(t.Context(), placement.Job{Hosts: hosts, Options: options}, []*topology.Node{node})
	wantRefusal(t, err, fault.Unsatisfiable, "was given GPUs 7-8")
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
