package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// linkSpeed finds PCIe links and ports that trained slower than they can. The
// kernel does not say what a port is capable of, so its like ports stand in for that.
func linkSpeed(s *Subject) Finding {
	usual := usualSpeeds(s)
	return s.eachNode(func(node *topology.Node) Finding {
		ports := lists.Where(inUse(node), func(p topology.PortRef) bool { return !p.Virtual })
		var findings []Finding
		for _, card := range byCard(ports) {
			findings = append(findings, pcieLink(card[0], usual[positionOf(card[0])].link))
		}
		for _, port := range ports {
			findings = append(findings, portRate(s, port, ports, usual[positionOf(port)].rate)...)
		}
		if len(findings) == 0 {
			return Skipped.because("No physical port is in use.")
		}
		return gravest(findings...)
	})
}

// fallbackRate is 4X SDR, at which every InfiniBand link starts.
const fallbackRate topology.Speed = 10

// slower allows for the rounding in exports.
func slower(a, b topology.Speed) bool { return a.Known() && a < 0.95*b }

func pcieLink(port topology.PortRef, elsewhere topology.Speed) Finding {
	const fix = "Compare LnkSta with LnkCap in 'lspci -vv'. Reseat the card, check the slot's speed and bifurcation in the firmware, or move it to a faster slot."
	located := port.Device + " at " + port.Card.PCI
	switch card := port.Card; {
	case slower(card.Link, card.CapableLink):
		return Warn.because("The PCIe link runs at %s, but the card is capable of %s", card.Link, card.CapableLink).of(located).fixedBy(fix)
	case !card.CapableLink.Known() && slower(card.Link, elsewhere):
		return Warn.because("The PCIe link runs at %s, where other hosts have %s", card.Link, elsewhere).of(located).fixedBy(fix)
	case !card.Link.Known() || !card.CapableLink.Known():
		return Skipped.because("The source does not say what PCIe link the card is capable of").of(port.Device)
	}
	return OK.because("The PCIe link runs at its full %s", port.Card.Link).of(port.Device)
}

func portRate(s *Subject, port topology.PortRef, neighbours []topology.PortRef, elsewhere topology.Speed) []Finding {
	const fix = "Reseat or replace the cable, and check the speed and width that the switch port allows (ibportstate, mlxlink, ethtool)."
	if port.RateSetBy != "" {
		return nil
	}
	if s.System != nil && s.System.SingleLane[port.Name()] && port.Fabric.Network == topology.InfiniBand {
		return []Finding{Warn.because("%s runs on one lane (1X), at %s.", port.Name(), port.Rate).fixedBy(fix)}
	}
	for _, other := range neighbours {
		alike := other.Fabric == port.Fabric && other.Card.CapableLink == port.Card.CapableLink && !port.Fabric.Network.IsEthernet()
		if alike && slower(port.Rate, other.Rate) {
			return []Finding{Warn.because("%s runs at %s, but %s runs at %s on the same fabric.", port.Name(), port.Rate, other.Name(), other.Rate).fixedBy(fix)}
		}
	}
	if slower(port.Rate, elsewhere) {
		return []Finding{Warn.because("%s runs at %s, where other hosts have %s.", port.Name(), port.Rate, elsewhere).fixedBy(fix)}
	}
	if port.Fabric.Network == topology.InfiniBand && port.Rate.Known() && port.Rate <= fallbackRate {
		return []Finding{Warn.because("%s runs at %s, which is what a link falls back to when it cannot train any faster.", port.Name(), port.Rate).fixedBy(fix)}
	}
	return nil
}

type speeds struct{ link, rate topology.Speed }

// usualSpeeds returns, for each position, the highest speeds that at least half of its hosts reach.
// A few newer hosts thus do not make the rest look slow.
func usualSpeeds(s *Subject) map[position]speeds {
	links, rates := map[position][]topology.Speed{}, map[position][]topology.Speed{}
	for node, count := range countNodes(s.Hosts) {
		for _, port := range inUse(node) {
			at := positionOf(port)
			links[at] = append(links[at], slices.Repeat([]topology.Speed{port.Card.Link}, count)...)
			rates[at] = append(rates[at], slices.Repeat([]topology.Speed{port.Rate}, count)...)
		}
	}
	usual := map[position]speeds{}
	for at := range links {
		slices.Sort(links[at])
		slices.Sort(rates[at])
		usual[at] = speeds{links[at][len(links[at])/2], rates[at][len(rates[at])/2]}
	}
	return usual
}
