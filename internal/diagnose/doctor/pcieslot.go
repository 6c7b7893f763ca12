package doctor

import "github.com/railyard-hpc/railyard/placement/topology"

// slotShare is the part of a port's rate that its PCIe link must carry. It is
// below 0.8 because rates up to QDR count the coding bits, a fifth of the signal.
const slotShare = 0.75

// pcieSlot finds a port that its card's PCIe link cannot feed. That two ports
// together outrun the link is how most dual-port cards are made, and no fault.
func pcieSlot(s *Subject) Finding {
	return s.eachNode(func(node *topology.Node) Finding {
		var findings []Finding
		for _, ports := range byCard(inUse(node)) {
			var otherLink topology.Speed
			if half, shared := node.OtherHalf(ports[0]); shared {
				otherLink = half.Card.Link
			}
			findings = append(findings, slotOf(ports, otherLink))
		}
		if len(findings) == 0 {
			return noPortInUse()
		}
		return gravest(findings...)
	})
}

// slotOf judges one card. otherLink is the link of a socket-direct card's other half, or 0.
func slotOf(ports []topology.PortRef, otherLink topology.Speed) Finding {
	fastest, link := ports[0], ports[0].Card.Link
	var total topology.Speed
	for _, port := range ports {
		if !port.Rate.Known() || !link.Known() {
			return Skipped.because("The source lacks the port's rate or the PCIe link").of(port.Device)
		}
		if port.Rate > fastest.Rate {
			fastest = port
		}
		if !port.Virtual {
			total += port.Rate
		}
	}
	switch {
	case link < slotShare*fastest.Rate && link+otherLink >= slotShare*fastest.Rate:
		return OK.because("A port of %s is fed by the PCIe links of a socket-direct card, %s in all", fastest.Rate, link+otherLink).of(fastest.Name())
	case link < slotShare*fastest.Rate:
		return Warn.because("A port of %s is behind a PCIe link of only %s", fastest.Rate, link).of(fastest.Name()).
			fixedBy("Move the card to a slot with more lanes or of a later PCIe generation, unless it is a socket-direct card whose second link carries the rest.")
	case link < slotShare*total:
		return OK.because("A PCIe link of %s feeds one port but not all at once (%s), so the others add little bandwidth", link, total).of(fastest.Device)
	}
	return OK.because("A PCIe link of %s keeps up with ports of %s", link, max(total, fastest.Rate)).of(fastest.Device)
}
