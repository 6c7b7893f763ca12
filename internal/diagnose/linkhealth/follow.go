package linkhealth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/placement/topology"
)

const maxDetailBytes = 512

// Follow returns the problems to keep for a host whose agent has reported a machine.
// before and kept are the host's topology and problems until now, or nil.
func Follow(before *topology.Node, kept []topology.LinkProblem, machine *topology.Machine, now time.Time) []topology.LinkProblem {
	var problems []topology.LinkProblem
	for _, best := range expected(before, kept, machine.Node) {
		if best.Kind, best.Detail = shortfall(machine.Node, best); best.Kind == "" {
			continue
		}
		best.At = now
		if i := slices.IndexFunc(kept, sameAs(best)); i >= 0 {
			best.At = kept[i].At
		}
		if port, exists := portAt(machine.Node, best.Port); exists {
			best.Port = port.ID()
		}
		problems = append(problems, best)
	}
	// The kept events outlast a restart of the agent, which forgets them.
	for _, event := range slices.Concat(machine.Problems, kept) {
		port, exists := portAt(machine.Node, event.Port)
		if !exists || !isEvent(event) || isForgotten(event, now) || slices.ContainsFunc(problems, sameAs(event)) {
			continue
		}
		problems = append(problems, topology.LinkProblem{
			Port: port.ID(), Kind: event.Kind, Detail: strings.ToValidUTF8(event.Detail[:min(len(event.Detail), maxDetailBytes)], ""),
			At: slices.MinFunc([]time.Time{event.At, now}, time.Time.Compare), // the agent's clock may be ahead of ours
		})
	}
	return problems
}

// expected returns each port that the host has had, with the best speeds that it has had.
func expected(before *topology.Node, kept []topology.LinkProblem, after *topology.Node) (ports []topology.LinkProblem) {
	if before == nil {
		return nil
	}
	known := map[topology.PortID]bool{}
	for _, p := range kept {
		if !isEvent(p) {
			ports, known[SlotOf(p.Port)] = append(ports, p), true
		}
	}
	for _, port := range before.Ports() {
		// Virtual functions come and go.
		if !known[SlotOf(port.ID())] && !port.Virtual && port.Unfit == "" {
			best := topology.LinkProblem{Port: port.ID()}
			if port.Alive() {
				best.Rate, best.Link = port.Rate, port.Card.Link
			}
			ports, known[SlotOf(port.ID())] = append(ports, best), true
		}
	}
	// A card that was moved, or whose bus the firmware has renumbered, is not lost: each new port stands for one that is gone.
	for _, port := range after.Ports() {
		if _, isOld := portAt(before, port.ID()); isOld || known[SlotOf(port.ID())] || port.Virtual {
			continue
		}
		isGone := func(p topology.LinkProblem) bool { _, exists := portAt(after, p.Port); return !exists }
		i := slices.IndexFunc(ports, func(p topology.LinkProblem) bool { return isGone(p) && p.Port.Name() == port.Name() })
		if i < 0 {
			i = slices.IndexFunc(ports, isGone)
		}
		if i >= 0 {
			ports = slices.Delete(ports, i, i+1)
		}
	}
	return ports
}

// shortfall says how a port falls short of its best. The kind is empty if it does not.
func shortfall(node *topology.Node, best topology.LinkProblem) (topology.LinkSymptom, string) {
	switch port, exists := portAt(node, best.Port); {
	case !exists:
		return topology.LinkVanished, "has vanished from " + cmp.Or(best.Port.PCI, "the host")
	case !port.Alive() && best.Rate.Known():
		return topology.LinkDown, fmt.Sprintf("is %s, after running at %s", port.State, best.Rate)
	case slower(port.Rate, best.Rate):
		return topology.LinkSlow, fmt.Sprintf("has trained down from %s to %s", best.Rate, port.Rate)
	case slower(port.Card.Link, best.Link):
		return topology.LinkSlow, behindPCIe + fmt.Sprintf("has trained down from %s to %s", best.Link, port.Card.Link)
	}
	return "", ""
}
