// Package linkhealth decides which links of a cluster are unwell, for node list, doctor and the metrics alike.
//
// Errors and flaps are events: a host's agent reports them, and they are forgotten after a quiet hour. A port that is
// down, slower than it was, or gone is a condition: the server finds it by comparing two reports, and keeps it until it ends.
package linkhealth

import (
	"time"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// QuietTime is how long errors and flaps are remembered after the last one.
const QuietTime = time.Hour

// SlotOf leaves out the name of a port that has a PCI address, so that it is a key that a reboot does not change.
func SlotOf(id topology.PortID) topology.PortID {
	if id.PCI != "" {
		id.Device = ""
	}
	return id
}

// portAt finds a port unless it has vanished. A management device may share its function.
func portAt(node *topology.Node, id topology.PortID) (port topology.PortRef, exists bool) {
	for _, port = range node.PortsAt(id) {
		if port.Unfit != topology.ManagementOnly {
			return port, true
		}
	}
	return port, false
}

func sameAs(a topology.LinkProblem) func(topology.LinkProblem) bool {
	return func(b topology.LinkProblem) bool { return a.Kind == b.Kind && SlotOf(a.Port) == SlotOf(b.Port) }
}

func isEvent(p topology.LinkProblem) bool {
	return p.Kind == topology.LinkErrors || p.Kind == topology.LinkFlaps
}

func isForgotten(p topology.LinkProblem, now time.Time) bool {
	return isEvent(p) && now.Sub(p.At) > QuietTime
}

// Current returns those of the kept problems that still count. node has the site's rules and the drains applied,
// and drains also holds those of ports that have vanished.
func Current(kept []topology.LinkProblem, node *topology.Node, drains map[topology.PortID]topology.Drain, now time.Time) (current []topology.LinkProblem) {
	for _, p := range kept {
		port, exists := portAt(node, p.Port)
		if isForgotten(p, now) || exists && (port.ExcludedBy != "" || port.Unfit == topology.BoardInternal) {
			continue
		}
		p.Drained = exists && port.Drain != nil
		for id := range drains {
			p.Drained = p.Drained || !exists && SlotOf(id) == SlotOf(p.Port)
		}
		current = append(current, p)
	}
	return current
}
