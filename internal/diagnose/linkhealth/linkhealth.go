// Package linkhealth decides which links of a cluster are unwell, for node list, doctor and the metrics alike.
//
// Errors and flaps are events: a host's agent reports them, and they are forgotten after a quiet hour. A port that is
// down, slower than it was, or gone is a condition: the server finds it by comparing two reports, and keeps it until it ends.
package linkhealth

import (
	"cmp"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// QuietTime is how long errors and flaps are remembered after the last one.
const QuietTime = time.Hour

// Slot tells a port from the others of its host, even after a reboot has swapped the devices' names.
type Slot struct {
	// function is a PCI address, or the name of a device that has none.
	function string
	number   int
}

// SlotOf returns a port's slot.
func SlotOf(port topology.PortRef) Slot { return Slot{cmp.Or(port.PCI, port.Device), port.Number} }

func slotOfProblem(p topology.LinkProblem) Slot { return Slot{cmp.Or(p.PCI, p.Device), p.Number} }

// Problem returns a problem of a port.
func Problem(port topology.PortRef, kind topology.ProblemKind, detail string) topology.LinkProblem {
	return topology.LinkProblem{Device: port.Device, Number: port.Number, PCI: port.PCI, Kind: kind, Detail: detail}
}

// portOf finds the port that has a problem, unless it has vanished.
func portOf(node *topology.Node, p topology.LinkProblem) (found topology.PortRef, exists bool) {
	for _, port := range node.Ports() {
		// A management device may share its function with the real one.
		if SlotOf(port) == slotOfProblem(p) && (!exists || port.Device == p.Device || found.Unfit != "") {
			found, exists = port, true
		}
	}
	return found, exists
}

func sameAs(a topology.LinkProblem) func(topology.LinkProblem) bool {
	return func(b topology.LinkProblem) bool { return a.Kind == b.Kind && slotOfProblem(a) == slotOfProblem(b) }
}

func isEvent(p topology.LinkProblem) bool {
	return p.Kind == topology.LinkErrors || p.Kind == topology.LinkFlaps
}

func isForgotten(p topology.LinkProblem, now time.Time) bool {
	return isEvent(p) && now.Sub(p.At) > QuietTime
}

// Current returns those of the kept problems that still count. node has the site's rules applied.
func Current(kept []topology.LinkProblem, node *topology.Node, now time.Time) []topology.LinkProblem {
	return lists.Where(kept, func(p topology.LinkProblem) bool {
		port, exists := portOf(node, p)
		return !isForgotten(p, now) && (!exists || port.ExcludedBy == "" && port.Unfit != topology.ManagementOnly && port.Unfit != topology.BoardInternal)
	})
}

// IsDrained reports whether an admin has already taken the problem's port out of service.
func IsDrained(host topology.Host, p topology.LinkProblem) bool {
	port, exists := portOf(host.Topology, p)
	return exists && port.Drain != nil
}
