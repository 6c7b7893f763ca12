package doctor

import (
	"github.com/railyard-hpc/railyard/internal/diagnose/linkhealth"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// linkSpeed finds PCIe links and ports that trained slower than they can.
func linkSpeed(s *Subject) Finding {
	const fix = "Reseat or replace the cable, and check the speed and width that the switch port allows (ibportstate, mlxlink, ethtool)."
	onLikeHosts := linkhealth.UsualSpeedsOf(s.Hosts)
	return perNode(func(s *Subject, node *topology.Node) Finding {
		ports := linkhealth.Physical(node)
		if len(ports) == 0 {
			return Skipped.because("No physical port is in use.")
		}
		var findings []Finding
		for _, card := range byCard(ports) {
			findings = append(findings, pcieLink(card[0], onLikeHosts.SlowPCIe(node, card[0])))
		}
		for _, port := range ports {
			if s.System != nil && s.System.SingleLane[port.Name()] && port.Fabric.Network == topology.InfiniBand && port.RateSetBy == "" {
				findings = append(findings, Warn.because("%s runs on one lane (1X), at %s.", port.Name(), port.Rate).fixedBy(fix))
			} else if how := onLikeHosts.SlowRate(node, port); how != "" {
				findings = append(findings, Warn.because("%s %s.", port.Name(), how).fixedBy(fix))
			}
		}
		return gravest(findings...)
	})(s)
}

func pcieLink(port topology.PortRef, howSlow string) Finding {
	const fix = "Compare LnkSta with LnkCap in 'lspci -vv'. Reseat the card, check the slot's speed and bifurcation in the firmware, or move it to a faster slot."
	switch card := port.Card; {
	case howSlow != "":
		return Warn.because("The PCIe link %s", howSlow).of(port.Device + " at " + card.PCI).fixedBy(fix)
	case !card.Link.Known() || !card.CapableLink.Known():
		return Skipped.because("The source does not say what PCIe link the card is capable of").of(port.Device)
	}
	return OK.because("The PCIe link runs at its full %s", port.Card.Link).of(port.Device)
}
