package explain_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// planned returns a rank per socket on three sockets, the first two of which have a dual-port card.
func planned(t *testing.T, options placement.Options, change func(*topology.Node)) *placement.Plan {
	t.Helper()
	node := machines.New(3, 1, 4)
	machines.AddCard(node, 0, 2, machines.Gen3x8)
	machines.AddCard(node, 1, 2, machines.Gen3x8)
	if change != nil {
		change(node)
	}
	spec := mapping.Spec{Ranks: 3, MapBy: mapping.MapBy{Object: mapping.Socket}, BindTo: mapping.BindTo{Object: mapping.Core}}
	options.PortsPerRank = max(options.PortsPerRank, 1)
	plan, err := placement.Solve(t.Context(), placement.Job{Hosts: []mapping.Host{{Name: "n1"}}, Mapping: spec, Options: options}, []*topology.Node{node})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func second(change func(*topology.Port)) func(*topology.Node) {
	return func(node *topology.Node) {
		for p := range node.Cards[1].Ports {
			change(&node.Cards[1].Ports[p])
		}
	}
}

func TestWhyRankZeroLacksTheSecondCard(t *testing.T) {
	for name, c := range map[string]struct {
		options placement.Options
		change  func(*topology.Node)
		reason  placement.Reason
		words   []string
	}{
		"too far": {reason: placement.TooFar, words: []string{
			"CPU 0 (NUMA node 0)", "0000:02:00.0, on NUMA node 1", "is 21, against 10", "latency matrix", "It is on another socket", "--ports-per-rank 4"}},
		"nearest":    {options: placement.Options{Policy: placement.Nearest}, reason: placement.TooFar, words: []string{"only its least distant", "--policy auto"}},
		"no matrix":  {change: func(n *topology.Node) { n.Latency = nil }, reason: placement.TooFar, words: []string{"estimated from the tree"}},
		"unknown":    {change: func(n *topology.Node) { n.Cards[1].NUMA = nil }, reason: placement.UnknownLocality, words: []string{"largest distance, 21", "known to be nearer, at 10", "site file"}},
		"overridden": {change: func(n *topology.Node) { n.Cards[1].LocalitySetBy = "site.toml:7" }, reason: placement.TooFar, words: []string{"locality is set by site.toml:7"}},
		"excluded":   {change: second(func(p *topology.Port) { p.ExcludedBy = "site.toml:3" }), reason: placement.Excluded, words: []string{"excluded by site.toml:3"}},
		"waiting":    {change: second(func(p *topology.Port) { p.State = topology.Init }), reason: placement.Down, words: []string{"subnet manager"}},
		"drained": {change: second(func(p *topology.Port) { p.Drain = &topology.Drain{Reason: "bad cable", By: "root"} }), reason: placement.Drained,
			words: []string{`by root: "bad cable"`, "railyard node resume n1 mlx5_1:1"}},
		"ethernet": {change: second(func(p *topology.Port) { p.Fabric.Network = topology.RoCE }), reason: placement.OtherFabric, words: []string{"on RoCE", "uses InfiniBand"}},
	} {
		t.Run(name, func(t *testing.T) {
			e, err := explain.Rank(planned(t, c.options, c.change), 0, "mlx5_1")
			if err != nil || len(e.Ports) != 2 || e.Ports[0].Reason != c.reason {
				t.Fatalf("got %+v, %v; want the card's two ports as %s", e, err, c.reason)
			}
			wantWords(t, e.Ports[0].Detail+" "+e.Ports[0].Fix, c.words...)
		})
	}
}

func TestTheStatedRuleIsTheOneThatDecided(t *testing.T) {
	flat := func(n *topology.Node) { n.Latency = [][]int{{10, 10, 10}, {10, 10, 10}, {10, 10, 10}} }
	slowFirst := func(n *topology.Node) { n.Cards[0].Link /= 8 }
	idle := func(n *topology.Node) { n.Cards[1].NUMA = []int{0}; machines.AddCard(n, 0, 2, machines.Gen3x8) }
	planes := second(func(p *topology.Port) { p.Fabric.SubnetPrefix = "fec0:0000:0000:0001" })
	for name, c := range map[string]struct {
		policy      placement.Policy
		change      func(*topology.Node)
		rank        int
		port, words string
	}{
		"load":                   {rank: 1, port: "mlx5_1:2", words: "It shares the PCIe link of the chosen mlx5_1:1, so it adds nothing."},
		"a tie":                  {change: idle, rank: 0, port: "mlx5_1:1", words: "no farther than the chosen mlx5_0:1, but the job would be no faster"},
		"another socket":         {policy: placement.Local, change: flat, rank: 0, port: "mlx5_1:1", words: "on another socket, and policy local"},
		"chosen over a slow one": {change: slowFirst, rank: 0, port: "mlx5_1:1", words: "mlx5_0:1, which is nearer, but far slower"},
		"far and slow":           {change: slowFirst, rank: 1, port: "mlx5_0:1", words: "would hold the job up"},
		"a plane too many":       {change: planes, rank: 1, port: "mlx5_1:1", words: "too few ports"},
		"no locality at all": {
			change: func(n *topology.Node) { n.Cards[0].NUMA, n.Cards[1].NUMA = nil, nil }, rank: 0, port: "mlx5_0:1", words: "still takes its share"},
	} {
		t.Run(name, func(t *testing.T) {
			e, err := explain.Rank(planned(t, placement.Options{Policy: c.policy}, c.change), c.rank, c.port)
			if err != nil {
				t.Fatal(err)
			}
			wantWords(t, e.Ports[0].Detail+" "+e.Ports[0].Fix, c.words)
		})
	}
}

func TestNearerCoresAreThoseOfCardsInUse(t *testing.T) {
	plan := planned(t, placement.Options{}, func(n *topology.Node) { n.Cards[0].Link /= 8 })
	wantWords(t, explain.Hint(plan), "(2 of 3 on a host)", "nearer cores at CPUs 5-7")
}

func TestUnknownRankOrDevice(t *testing.T) {
	plan := planned(t, placement.Options{}, nil)
	_, err := explain.Rank(plan, 3, "")
	wantWords(t, fmt.Sprint(err), "from 0 to 2")
	if _, err = explain.Rank(plan, 0, "mlx5"); !errors.Is(err, fault.NotFound) {
		t.Errorf("a prefix of a device's name gave %v", err)
	}
	wantWords(t, fmt.Sprint(err), "it has mlx5_0:1, mlx5_0:2")
}

func TestBottleneck(t *testing.T) {
	wantWords(t, explain.Bottleneck(&planned(t, placement.Options{}, nil).Layouts[0]), "mlx5_0:1 and mlx5_0:2 share one PCIe link of 63.02 Gb/s, used by")
	slowPorts := func(node *topology.Node) {
		for _, port := range node.Ports() {
			port.Rate = 10
		}
	}
	wantWords(t, explain.Bottleneck(&planned(t, placement.Options{}, slowPorts).Layouts[0]), "10 Gb/s rate of", "1 rank")
}

func TestNotes(t *testing.T) {
	now := time.Now()
	plan := planned(t, placement.Options{}, nil)
	plan.Oldest = placement.Observation{Host: "n1", At: now.Add(-3 * time.Hour)}
	if notes := explain.Notes(plan, now); len(notes) > 0 {
		t.Errorf("a healthy plan has the notes %v", notes)
	}
	wantWords(t, explain.Basis(plan)+explain.Hint(plan), "reach each other", "nearer cores at CPUs 1-3,5-7")
	wantWords(t, fmt.Sprint(explain.Notes(plan, now.Add(48*time.Hour))), "of n1 are 2 days old")
	plan.Stale = []string{"n1"}
	wantWords(t, fmt.Sprint(explain.Notes(plan, now)), "{true The data of n1 is stale")

	declared := planned(t, placement.Options{}, func(node *topology.Node) {
		for _, port := range node.Ports() {
			port.Fabric.Name = "compute"
		}
	})
	if basis := explain.Basis(declared); basis != "" {
		t.Errorf("a declared fabric is no assumption: %s", basis)
	}

	fallen := planned(t, placement.Options{}, func(node *topology.Node) {
		second(func(p *topology.Port) { p.State = topology.Down })(node)
		node.Cards[0].Ports[0].Fabric.Network, node.Cards[0].Ports[1].Fabric.Network = topology.RoCE, topology.RoCE
	})
	wantWords(t, fmt.Sprint(explain.Notes(fallen, now)), "{true The job runs on RoCE, as mlx5_1:1 and mlx5_1:2 cannot be used")
}

func TestWhyRanksHaveFewerPortsThanAskedFor(t *testing.T) {
	notes := func(options placement.Options) string {
		return fmt.Sprint(explain.Notes(planned(t, options, nil), time.Now()))
	}
	wantWords(t, notes(placement.Options{PortsPerRank: 9}), "the host has only 4 usable ports")
	wantWords(t, notes(placement.Options{PortsPerRank: 3, Policy: placement.Local}), "may not use the others")
}

func TestWhatAPlanOnlyAssumesIsNoNote(t *testing.T) {
	plan := planned(t, placement.Options{}, func(node *topology.Node) {
		machines.MakeRoCE(node, false).Latency = nil
		node.Cards[0].Ports[0].State, node.Cards[1].Ports[0].BondMembers = topology.StateUnknown, 2
	})
	if notes := explain.Notes(plan, time.Now()); len(notes) > 0 {
		t.Errorf("a healthy plan has the notes %v", notes)
	}
	basis := explain.Basis(plan)
	wantWords(t, basis, "on RoCE", "even on one host", "no state for mlx5_0:1", "mlx5_1:1 is the sum of a bond's members")
	if strings.Contains(basis, "--fabric") {
		t.Errorf("RoCE has no dump to give: %s", basis)
	}
}

func TestACardIsDescribedOnce(t *testing.T) {
	e, err := explain.Rank(planned(t, placement.Options{}, nil), 2, "")
	if err != nil {
		t.Fatal(err)
	}
	leaf := topology.Leaf{GUID: "1", Name: "leaf1", Port: 7}
	e.NameLeaves([]topology.Address{{Port: "mlx5_1:1", Leaf: leaf}, {Port: "mlx5_1:2", Leaf: leaf}})
	described := map[string]bool{}
	for _, port := range e.Ports {
		if strings.Contains(port.Detail, "card is at") {
			described[port.Detail] = true
		} else if port.Reason == placement.Chosen {
			t.Errorf("the chosen port does not say where it is: %s", port.Detail)
		}
	}
	if len(described) != 2 {
		t.Errorf("two cards have the descriptions %v", described)
	}
}
