package explain

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Bottleneck says what holds up a layout's slowest rank. It is empty for a layout without ports.
func Bottleneck(layout *placement.Layout) string {
	if layout.Prediction.Limit == "" {
		return ""
	}
	ports, loads := layout.Node.Ports(), layout.Loads()
	port := ports[layout.Prediction.Bottleneck]
	atPort := layout.Prediction.Limit == placement.LimitPort
	sharesLimit := func(p int) bool {
		if atPort {
			return ports[p] == port || port.Cable != 0 && ports[p].Cable == port.Cable
		}
		return ports[p].Card == port.Card
	}
	var busy []string
	for p, other := range ports {
		if sharesLimit(p) && loads[p] > 0 {
			busy = append(busy, other.Name())
		}
	}
	ranks := phrase.Count(ranksUsing(layout, sharesLimit), "rank")
	switch {
	case atPort && len(busy) > 1 && port.Rate.Known():
		return fmt.Sprintf("%s share one cable of %s, used by %s", phrase.List(busy), port.Rate, ranks)
	case atPort && len(busy) > 1:
		return fmt.Sprintf("%s share one cable, taken to be as fast as one of their PCIe links, used by %s", phrase.List(busy), ranks)
	case atPort && port.BondMembers > 1:
		return fmt.Sprintf("the %s sum of the %d members of the bond %s, used by %s", port.Rate, port.BondMembers, port.Name(), ranks)
	case atPort:
		return fmt.Sprintf("the %s rate of %s, used by %s", port.Rate, port.Name(), ranks)
	case len(busy) > 1:
		return fmt.Sprintf("%s share one %s, used by %s", phrase.List(busy), linkWords(port.Card.Link), ranks)
	case port.Card.Link.Known():
		return fmt.Sprintf("the %s of %s, used by %s", linkWords(port.Card.Link), port.Name(), ranks)
	default:
		return fmt.Sprintf("the card of %s, whose speed is unknown, used by %s", port.Name(), ranks)
	}
}

// linkWords names a PCIe link by its raw speed, as show does.
func linkWords(link topology.Speed) string {
	if !link.Known() {
		return "PCIe link of unknown speed"
	}
	return "PCIe link of " + link.String()
}

func ranksUsing(layout *placement.Layout, matches func(port int) bool) int {
	ranks := 0
	for _, seat := range layout.Seats {
		if slices.ContainsFunc(seat.Ports, matches) {
			ranks++
		}
	}
	return ranks
}
