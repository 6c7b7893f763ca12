package doctor

import (
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// InfiniBand's rates up to qdr count the coding bits, so only dataShare of them is data.
	qdr       = 40
	dataShare = 0.8
	// slotShare is the part of a port's rate that its PCIe link must carry. It is below dataShare.
	slotShare = 0.75
)

// pcieSlot finds a port that its card's PCIe link cannot feed. That two ports
// together outrun the link is how most dual-port cards are made, and no fault.
func pcieSlot(_ *Subject, node *topology.Node) Finding {
	return gravest(lists.Map(byCard(inUse(node)), func(ports []topology.PortRef) Finding { return slotOf(node, ports) })...)
}

// slotOf judges one card.
func slotOf(node *topology.Node, ports []topology.PortRef) Finding {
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
	switch half, socketDirect := node.OtherHalf(ports[0]); {
	case link < slotShare*fastest.Rate && socketDirect && link+half.Card.Link >= slotShare*fastest.Rate:
		return OK.because("A port of %s is fed by the PCIe links of a socket-direct card, %s in all", fastest.Rate, link+half.Card.Link).of(fastest.Name())
	case link < slotShare*fastest.Rate:
		return Warn.because("A port of %s is behind a PCIe link of only %s", fastest.Rate, link).of(fastest.Name()).
			fixedBy("Move the card to a slot with more lanes or of a later PCIe generation, unless it is a socket-direct card whose second link carries the rest.")
	case link < slotShare*total:
		return OK.because("A PCIe link of %s feeds one port but not all at once (%s), so the others add little bandwidth", link, total).of(fastest.Device)
	}
	total = max(total, fastest.Rate)
	if link >= total {
		return OK.because("A PCIe link of %s keeps up with ports of %s", link, total).of(fastest.Device)
	}
	if fastest.Fabric.Network == topology.InfiniBand && fastest.Rate <= qdr && fastest.RateSetBy == "" {
		total *= dataShare
	}
	return OK.because("A PCIe link of %s carries all or most of the ports' data rate of %s", link, total).of(fastest.Device)
}
