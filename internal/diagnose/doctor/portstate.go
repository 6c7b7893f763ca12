package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// portState finds ports that should carry traffic and cannot. A port that is
// down may never have had a cable, so it counts only with a sign that it is missed.
func portState(s *Subject) Finding {
	usual := usualPorts(s.Hosts)
	return s.eachHost(func(host topology.Host) Finding {
		if last := placement.LastPortsDrained(host.Topology); len(last) > 0 {
			return Fail.because("No usable port is left beside the drained %s, so jobs must use a drained port or a far slower network.", portNames(last)).
				fixedBy("Drain the node in the scheduler, or resume a port with 'railyard node resume'.")
		}
		ports := inService(host.Topology)
		if len(ports) == 0 {
			return Skipped.because("Every port is excluded, drained or not for jobs.")
		}
		alive := lists.Where(ports, topology.PortRef.Alive)
		findings := []Finding{waitingPorts(ports), cutOff(ports, alive), knownStates(host, alive)}
		for _, port := range ports {
			if isDown(port) && findings[1].Status == OK {
				findings = append(findings, downPort(s, host, port, alive, usual[positionOf(port)]))
			}
		}
		return gravest(slices.DeleteFunc(findings, func(f Finding) bool { return f.Detail == "" })...)
	})
}

const (
	cableFix = "Check the cable and the switch port; ibstat shows Polling while no peer answers. " + unusedFix
	// unusedFix is the way out for a port that is meant to be as it is.
	unusedFix = "If the port is not meant to be used, exclude it in the site file or drain it."
)

func isDown(port topology.PortRef) bool { return !port.Alive() && !isWaiting(port) }

func isWaiting(port topology.PortRef) bool {
	return port.State == topology.Init || port.State == topology.Armed
}

func waitingPorts(ports []topology.PortRef) Finding {
	waiting := lists.Where(ports, isWaiting)
	if len(waiting) == 0 {
		return Finding{Status: OK}
	}
	return Fail.because("Linked but not active, waiting for a subnet manager: %s.", portNames(waiting)).
		fixedBy("Start a subnet manager on that fabric (opensm, or the switch's own) and confirm it with sminfo. " + unusedFix)
}

// cutOff finds a node that has lost its fast network altogether.
func cutOff(ports, alive []topology.PortRef) Finding {
	switched := lists.Where(ports, func(p topology.PortRef) bool { return !p.Fabric.Network.IsEthernet() })
	if len(switched) == 0 && len(alive) == 0 {
		// Many on-board Ethernet cards offer RDMA that nobody asked for.
		return Warn.because("No RDMA port is active, but all are Ethernet ports that may be spare: %s.", portNames(ports)).fixedBy(cableFix)
	}
	if len(switched) == 0 || slices.ContainsFunc(switched, func(p topology.PortRef) bool { return !isDown(p) }) {
		return Finding{Status: OK}
	}
	// An Ethernet card that is as fast is probably the network that jobs use.
	if slices.ContainsFunc(alive, func(p topology.PortRef) bool { return p.Card.Link >= switched[0].Card.Link }) {
		return Finding{Status: OK}
	}
	return Fail.because("Every %s port is down: %s.", switched[0].Fabric.Network.Title(), portNames(switched)).fixedBy(cableFix)
}

func knownStates(host topology.Host, alive []topology.PortRef) Finding {
	unknown := lists.Where(alive, func(p topology.PortRef) bool { return p.State == topology.StateUnknown })
	switch {
	case host.Stale:
		return Skipped.because("Its agent has stopped reporting, so the port states are out of date.").fixedBy("Restart railyard agent on the host.")
	case len(unknown) > 0:
		return Skipped.because("The source gives no state for %s.", portNames(unknown))
	case len(alive) == 0:
		return Finding{Status: OK}
	}
	return OK.because("Active: %s.", portNames(alive))
}

func downPort(s *Subject, host topology.Host, port topology.PortRef, alive []topology.PortRef, usual bool) Finding {
	switched := !port.Fabric.Network.IsEthernet()
	hasLID := host.AddressOf(port).LID != 0
	cardIsIdle := !slices.ContainsFunc(alive, func(p topology.PortRef) bool { return p.Card == port.Card })
	// An idle Ethernet card is usually spare, but not when its twin carries traffic.
	hasTwin := slices.ContainsFunc(alive, func(p topology.PortRef) bool {
		return p.Fabric.Network == port.Fabric.Network && p.Card.Link == port.Card.Link
	})
	switch drops := s.Counters.linkDrops(port.Name()); {
	case drops > 0:
		// An Ethernet interface also goes down when an admin has no use for it.
		status := Warn
		if switched {
			status = Fail
		}
		return status.because("%s had a link and has lost it (link_downed is %d).", port.Name(), drops).fixedBy(cableFix)
	case usual:
		return Warn.because("Down, although active on at least half of the hosts that have the port").of(port.Name()).fixedBy(cableFix)
	case switched && hasLID:
		return Warn.because("Down, with a LID from its time on the fabric").of(port.Name()).fixedBy(cableFix)
	case cardIsIdle && (switched || hasTwin):
		return Warn.because("Down, on a card with no active port").of(port.Name()).fixedBy(cableFix)
	}
	return OK.because("Down, and taken to have no cable").of(port.Name())
}

// position tells a port from the others of its node. Device names differ between like hosts, so it has none.
type position string

func positionOf(port topology.PortRef) position {
	return position(fmt.Sprint(cmp.Or(port.PCI, port.Device), "/", port.Number, "/", port.Fabric.Network))
}

// usualPorts marks the ports that are alive on at least half of the hosts that have them.
func usualPorts(hosts []topology.Host) map[position]bool {
	lead := map[position]int{}
	for node, count := range countNodes(hosts) {
		for _, port := range inService(node) {
			if port.Alive() {
				lead[positionOf(port)] += count
			} else {
				lead[positionOf(port)] -= count
			}
		}
	}
	usual := map[position]bool{}
	for at, n := range lead {
		usual[at] = n >= 0
	}
	return usual
}

// countNodes counts the hosts of each kind.
func countNodes(hosts []topology.Host) map[*topology.Node]int {
	counts := map[*topology.Node]int{}
	for _, host := range hosts {
		counts[host.Topology]++
	}
	return counts
}
