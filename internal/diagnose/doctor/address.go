package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// roceAddress finds active RoCE ports that jobs lose for want of an IP address or a GID.
func roceAddress(_ *Subject, node *topology.Node) Finding {
	used := inUse(node)
	findings := []Finding{OK.because("No RoCE port lacks an address that the others have.")}
	for _, port := range lists.Where(node.Ports(), func(p topology.PortRef) bool { return p.Alive() && p.InService() }) {
		// A port is not missed beside a far faster one, or if another function of its card has the address.
		missed := !slices.ContainsFunc(used, func(other topology.PortRef) bool {
			farSlower := port.Rate.FarSlowerThan(other.Rate) || !port.Rate.Known() && port.Card.Link.FarSlowerThan(other.Card.Link)
			return farSlower || other.Card == port.Card && (other.Virtual || port.Virtual)
		})
		switch why := node.WhyUnfit(port); {
		case why == topology.NoAddress && missed:
			findings = append(findings, Warn.because("Active but without an IP address, so jobs use only the RoCE ports that have one").of(port.Name()).
				fixedBy("Give the port's interface an address; 'rdma link' names it. "+unusedFix))
		case why == topology.NoGID && len(used) == 0:
			findings = append(findings, Warn.because("No port can carry a job, as these have no GID in this network namespace").of(port.Name()).
				fixedBy("Give the container the host's network, or a virtual function or macvlan of each port. On the host, bring the ports' interfaces up."))
		case why == topology.NoGID:
			// A container sees every function of its host, but has GIDs only on its own.
			findings = append(findings, OK.because("Left out, with no GID in this network namespace").of(port.Name()))
		}
	}
	return gravest(findings...)
}
