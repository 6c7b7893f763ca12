package doctor

import (
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// bondMembers finds a bond that has lost a link. Its port stays active, so no other check sees that.
func bondMembers(s *Subject, node *topology.Node) Finding {
	findings := []Finding{OK.because("No bond has a member that is down.")}
	for _, port := range inUse(node) {
		if dead := s.System.DeadBondMembers[port.Name()]; len(dead) > 0 {
			findings = append(findings, Warn.because("The bond %s of %s runs at %s, with a member down: %s.", port.Netdev, port.Name(), port.Rate, strings.Join(dead, ", ")).
				fixedBy("Check that member's cable and switch port; /proc/net/bonding/%s has its history.", port.Netdev))
		}
	}
	return gravest(findings...)
}
