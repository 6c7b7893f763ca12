package linkhealth

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// sound has mlx5_0:1 and mlx5_1:1, on a card each.
func sound() *topology.Node {
	node := machines.New(2, 1, 4)
	for numa := range 2 {
		card := machines.AddCard(node, numa, 1, machines.Gen3x8)
		card.CapableLink, card.Ports[0].Rate = machines.Gen3x8, 56
	}
	return node
}

func summary(problems []topology.LinkProblem) string {
	var words []string
	for _, p := range problems {
		words = append(words, p.Port.Name(), string(p.Kind))
	}
	return strings.Join(words, " ")
}

type change func(*topology.Node)

func same(*topology.Node)     {}
func down(n *topology.Node)   { n.Cards[1].Ports[0].State, n.Cards[1].Ports[0].Rate = topology.Down, 0 }
func slow(n *topology.Node)   { n.Cards[1].Ports[0].Rate = 40 }
func narrow(n *topology.Node) { n.Cards[1].Link /= 2 }
func gone(n *topology.Node)   { n.Cards = n.Cards[:1] }

func TestConditionsLastUntilTheyEnd(t *testing.T) {
	noCards := func(n *topology.Node) { n.Cards = nil }
	moved := func(n *topology.Node) { n.Cards[1].Ports[0].PCI = "0000:ee:00.0" }
	firstGone := func(n *topology.Node) { n.Cards = n.Cards[1:]; n.Cards[0].Ports[0].Device = "mlx5_0" }
	virtual := func(n *topology.Node) { n.Cards[1].Ports[0].Virtual = true }
	for name, c := range map[string]struct {
		reports []change
		want    string
	}{
		"never cabled":                 {[]change{down, down}, ""},
		"down":                         {[]change{same, down, down}, "mlx5_1:1 down"},
		"back":                         {[]change{same, down, same}, ""},
		"back slower":                  {[]change{same, down, slow, slow}, "mlx5_1:1 slow"},
		"narrower slot":                {[]change{same, narrow}, "mlx5_1:1 slow"},
		"faster":                       {[]change{slow, same}, ""},
		"gone":                         {[]change{same, gone, gone}, "mlx5_1:1 vanished"},
		"gone, and its name taken":     {[]change{same, firstGone}, "mlx5_0:1 vanished"},
		"the driver loads late":        {[]change{same, noCards, same}, ""},
		"and brings only one card":     {[]change{same, noCards, gone}, "mlx5_1:1 vanished"},
		"moved to another slot":        {[]change{same, gone, moved}, ""},
		"a virtual function goes away": {[]change{virtual, gone}, ""},
	} {
		var before *topology.Node
		var kept []topology.LinkProblem
		now := time.Unix(1e9, 0)
		for _, change := range c.reports {
			node := sound()
			change(node)
			before, kept, now = node, Follow(before, kept, &topology.Machine{Node: node}, now), now.Add(24*time.Hour)
		}
		if got := summary(Current(kept, before, nil, now)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEventsFollowTheSlotAndAgeOut(t *testing.T) {
	node, now := sound(), time.Unix(1e9, 0)
	flap := topology.LinkProblem{Port: node.Ports()[0].ID(), Kind: topology.LinkFlaps, At: now.Add(48 * time.Hour)}
	forged := topology.LinkProblem{Port: node.Ports()[1].ID(), Kind: topology.LinkVanished}
	kept := Follow(nil, nil, &topology.Machine{Node: node, Problems: []topology.LinkProblem{flap, flap, forged}}, now)
	swapped := sound()
	swapped.Ports()[0].Device, swapped.Ports()[1].Device = "mlx5_1", "mlx5_0"
	kept = Follow(node, kept, &topology.Machine{Node: swapped}, now.Add(time.Minute))
	for age, want := range map[time.Duration]string{QuietTime: "mlx5_1:1 flaps", QuietTime + time.Second: ""} {
		if got := summary(Current(kept, swapped, nil, now.Add(age))); got != want {
			t.Errorf("after %v, got %q, want %q", age, got, want)
		}
	}
	swapped.Ports()[0].ExcludedBy = "site.toml:1"
	if got := Current(kept, swapped, nil, now); len(got) > 0 {
		t.Errorf("an excluded port has %v", got)
	}
}

func TestOnlyOddSlowLinksAreProblems(t *testing.T) {
	olderCards := func(n *topology.Node) {
		for _, port := range n.Ports() {
			port.Rate, port.Card.Link, port.Card.CapableLink = 40, 32, 32
		}
	}
	for want, hosts := range map[string][]change{
		"[mlx5_1:1 slow]":   {narrow},
		"[ mlx5_1:1 slow ]": {same, slow, same},
		"[ ]":               {narrow, narrow},
		"[  ]":              {same, same, olderCards},
	} {
		cluster := make([]topology.Host, len(hosts))
		for i, change := range hosts {
			cluster[i].Topology = sound()
			change(cluster[i].Topology)
		}
		AddSlowLinks(cluster)
		var got []string
		for _, host := range cluster {
			got = append(got, summary(host.Problems))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
