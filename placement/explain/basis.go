package explain

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Basis says what a plan rests on beyond the hosts' topologies: what it assumes, and what was measured. It may be empty.
func Basis(plan *placement.Plan) string {
	stateless := onPortsInUse(plan, func(port topology.PortRef) bool { return port.State == topology.StateUnknown },
		"The topology gives no state for %s, which the plan takes to be active.")
	bonds := onPortsInUse(plan, func(port topology.PortRef) bool { return port.BondMembers > 1 },
		"The rate of %s is the sum of a bond's members. One queue pair uses one member, so a lone pair of ranks gets less.")
	return phrase.Sentences(planes(plan), assumedReach(plan), stateless, bonds, onHosts(plan, measured))
}

// Hint says how the job could be mapped to be nearer the cards. It is empty if there is no such way.
func Hint(plan *placement.Plan) string { return onHosts(plan, nearerCores) }

// nearerCores names the idle CPUs beside the cards when ranks are bound away from all of them.
// Ranks with GPUs belong beside those instead.
func nearerCores(plan *placement.Plan, layout *placement.Layout) string {
	if plan.Options.GPUsPerRank > 0 {
		return ""
	}
	var beside, taken cpuset.Set
	ports := layout.Node.Ports()
	for _, p := range layout.Usable() {
		if !ports[p].Card.LocalityKnown() {
			return ""
		}
		beside = cpuset.Union(beside, layout.Node.LocalCPUs(ports[p].Card.Attachment))
	}
	if !slices.ContainsFunc(layout.Seats, func(seat placement.Seat) bool { return !seat.CPUs.Intersects(beside) }) {
		return ""
	}
	far, sharing := 0, 0
	for _, seat := range layout.Seats {
		switch {
		case !seat.CPUs.Intersects(beside):
			far++
		case layout.Node.CoresIn(seat.CPUs) > 1:
			// A rank bound to a whole socket or NUMA node still needs only a core of it.
			sharing++
		default:
			taken = cpuset.Union(taken, seat.CPUs)
		}
	}
	idle := beside.Intersect(layout.CPUs).Without(taken)
	if layout.Node.CoresIn(idle) <= sharing {
		return ""
	}
	return fmt.Sprintf("Ranks are bound away from every card (%d of %d on a host). There are nearer cores at %s, and --map-by rail moves ranks there.", far, len(layout.Seats), cpuWords(idle))
}

func measured(plan *placement.Plan, layout *placement.Layout) string {
	var figures []string
	if node := layout.Node; plan.Options.RemoteFactor == 0 && node.RemoteFactor != 0 {
		figures = append(figures, fmt.Sprintf("the remote factor %v from %s", node.RemoteFactor, node.RemoteFactorSetBy))
	}
	var ratedBy lists.Groups[string, string]
	for p, port := range layout.Node.Ports() {
		if port.RateSetBy != "" && layout.Unusable[p] == "" {
			ratedBy.Add(port.RateSetBy, port.Name())
		}
	}
	for rule, ports := range ratedBy.All() {
		figures = append(figures, fmt.Sprintf("the rate of %s from %s", phrase.List(ports), rule))
	}
	if figures == nil {
		return ""
	}
	return fmt.Sprintf("The plan rests on %s.", phrase.List(figures))
}

func planes(plan *placement.Plan) string {
	if len(plan.Fabrics) < 2 {
		return ""
	}
	return fmt.Sprintf("The hosts are on %d isolated planes, so each rank has a port on each: %s.", len(plan.Fabrics), fabricWords(plan))
}

// assumedReach says so if ranks on different ports must reach each other, and nothing proves that they can.
func assumedReach(plan *placement.Plan) string {
	spread := slices.ContainsFunc(plan.Layouts, func(layout placement.Layout) bool { return len(portsInUse(&layout)) > len(plan.Fabrics) })
	if !spread || plan.Size() == 1 || !plan.Assumes() {
		return ""
	}
	where := "on " + fabricWords(plan)
	if len(plan.Fabrics) > 1 {
		where = "within each plane"
	}
	text := fmt.Sprintf("The plan assumes that all ports %s reach each other", where)
	if len(plan.Hosts) == 1 {
		text += ", which UCX needs even on one host"
	}
	if plan.Network == topology.InfiniBand {
		return text + ". A fabric name in the site file settles that, and so does --fabric."
	}
	return text + ". A fabric name in the site file settles that."
}
