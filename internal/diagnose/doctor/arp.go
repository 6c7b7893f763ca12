package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// arpFlux finds ports on one subnet that answer ARP requests for each other's addresses, as Linux does by default.
func arpFlux(s *Subject, node *topology.Node) Finding {
	// A port that jobs do not use still answers for those that they do.
	answering := lists.Where(node.Ports(), func(p topology.PortRef) bool { return p.Alive() && s.System.AnswersForOthers[p.Name()] })
	sharing := func(p topology.PortRef) bool { _, known := s.System.AnswersForOthers[p.Name()]; return known }
	switch used := inUse(node); {
	case len(answering) > 0 && slices.ContainsFunc(used, sharing):
		return Warn.because("%s share an IPv4 subnet with other ports, and answer ARP requests for all of the host's addresses. "+
			"Peers learn the wrong MAC address, so RoCE times out or runs through one card.", portNames(answering)).
			fixedBy("Give each port a subnet of its own. Or give each a source route ('ip rule add from ADDRESS lookup TABLE'), and keep these in /etc/sysctl.d:%s",
				verbatim("net.ipv4.conf.all.arp_ignore = 1", "net.ipv4.conf.all.arp_announce = 2"))
	case slices.ContainsFunc(used, func(p topology.PortRef) bool { return p.RefusesLocal && !sharing(p) }):
		return Skipped.because("Ports share an IPv4 subnet, but the source lacks their ARP settings.")
	}
	return OK.because("No port is known to answer ARP requests for another on its subnet.")
}
