package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/diagnose/linkhealth"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// portState finds ports that should carry traffic and cannot. A port that is
// down may never have had a cable, so it counts only with a sign that it is missed.
func portState(s *Subject) Finding {
	// aliveLead is by how many the hosts on which a port is alive outnumber those on which it is not.
	aliveLead := map[position]int{}
	for _, host := range s.Hosts {
		for _, port := range inService(host.Topology) {
			if port.Alive() {
				aliveLead[positionOf(port)]++
			} else {
				aliveLead[positionOf(port)]--
			}
		}
	}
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
		findings := statesOf(host, ports)
		if lost, isCutOff := cutOff(ports, alive); isCutOff {
			return gravest(append(findings, lost)...)
		}
		for _, port := range lists.Where(ports, isDown) {
			findings = append(findings, downPort(s, host, port, alive, aliveLead[positionOf(port)] >= 0))
		}
		return gravest(findings...)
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

// statesOf judges the ports that are not down.
func statesOf(host topology.Host, ports []topology.PortRef) (findings []Finding) {
	if host.Stale {
		findings = append(findings, Skipped.because("Its agent has stopped reporting, so the port states are out of date.").fixedBy("Restart railyard agent on the host."))
	}
	for _, port := range ports {
		switch {
		case isWaiting(port):
			findings = append(findings, Fail.because("Linked but not active, waiting for a subnet manager").of(port.Name()).
				fixedBy("Start a subnet manager on that fabric (opensm, or the switch's own) and confirm it with sminfo. "+unusedFix))
		case port.Alive() && port.State == topology.StateUnknown:
			findings = append(findings, Skipped.because("The source gives no state").of(port.Name()))
		case port.Alive():
			findings = append(findings, OK.because("Active").of(port.Name()))
		}
	}
	return findings
}

// isForJobs reports whether a port is known not to be a spare Ethernet port. Many on-board cards offer RDMA that nobody asked for.
func isForJobs(port topology.PortRef) bool {
	return !port.Fabric.Network.IsEthernet() || port.Fabric.Name != ""
}

// cutOff finds a node that has lost its fast network altogether.
func cutOff(ports, alive []topology.PortRef) (_ Finding, found bool) {
	// A named Ethernet port beside InfiniBand may be for storage, so it counts only on a node that has nothing else.
	needed := lists.Where(ports, func(p topology.PortRef) bool { return !p.Fabric.Network.IsEthernet() })
	if len(needed) == 0 {
		needed = lists.Where(ports, isForJobs)
	}
	if len(needed) == 0 {
		// A lost link proves no more: a spare port that was up at boot, and was then switched off, has lost one too.
		return Warn.because("No RDMA port is active, but all are Ethernet ports that may be spare: %s.", portNames(ports)).
			fixedBy(cableFix + " If jobs need it, name its fabric in the site file, so that this check fails."), len(alive) == 0
	}
	// An Ethernet card that is as fast is probably the network that jobs use.
	hasOther := slices.ContainsFunc(alive, func(p topology.PortRef) bool { return p.Card.Link >= needed[0].Card.Link })
	allDown := len(lists.Where(needed, isDown)) == len(needed)
	which := needed[0].Fabric.Network.Title() + " port"
	if needed[0].Fabric.Network.IsEthernet() {
		which = "port that is on a fabric for jobs"
	}
	return Fail.because("Every %s is down: %s.", which, portNames(needed)).fixedBy(cableFix), allDown && !hasOther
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
	case cardIsIdle && (isForJobs(port) || hasTwin):
		return Warn.because("Down, on a card with no active port").of(port.Name()).fixedBy(cableFix)
	}
	return OK.because("Down, and taken to have no cable").of(port.Name())
}

// position is the same for a port on like hosts, whatever they call its device.
type position struct {
	slot    topology.PortID
	network topology.Network
}

func positionOf(port topology.PortRef) position {
	return position{linkhealth.SlotOf(port.ID()), port.Fabric.Network}
}
