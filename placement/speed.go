package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// pcieEfficiency is what packet headers and flow control leave of a PCIe link, as UCX reckons it.
	pcieEfficiency = 0.895
	// unratedCable is how much of its cards' links a shared cable of unknown rate is taken to fill.
	// A card gets two PCIe links because its cable is faster than one, and a little slower than both together.
	unratedCable = 0.9
)

// PCIeBandwidth returns the payload that a card's PCIe link can carry.
func PCIeBandwidth(card *topology.Card) topology.Speed {
	// Sources round a link's speed. Undo that, so that two links of 63.02 tie with one of 126.03.
	const gen3Lane = 8 * 128.0 / 130
	link := float64(card.Link)
	if exact := math.Round(link/gen3Lane) * gen3Lane; exact > 0 && math.Abs(exact-link) < 0.01 {
		link = exact
	}
	return topology.Speed(link * pcieEfficiency)
}

// speedSeenByLibraries is what UCX and openib rank ports and split messages by. They know nothing of a site
// rule: of two 100 Gb/s ports, one that was measured at 50 still gets half of each message.
func speedSeenByLibraries(port topology.PortRef) topology.Speed {
	return PCIeBandwidth(port.Card).Narrower(cmp.Or(port.ReportedRate, port.Rate))
}

func farSlower(speed, other float64) bool {
	return topology.Speed(speed).FarSlowerThan(topology.Speed(other))
}

// speeds holds what each of a node's cards, ports and cables can carry, with none left unknown.
type speeds struct {
	cards []float64
	ports []assign.Port
	// fastest is the fastest card in play, in Gb/s if known is set.
	fastest float64
	known   bool
}

// measure works out the speeds when only the given ports are in play. A card
// of unknown speed counts as equal to the fastest of the others.
func (hg *hostGroup) measure(inPlay []int) {
	s := speeds{cards: make([]float64, len(hg.node.Cards)), ports: make([]assign.Port, len(hg.ports))}
	for c := range hg.node.Cards {
		if ports := lists.Where(inPlay, func(p int) bool { return hg.ports[p].CardIndex == c }); len(ports) > 0 {
			s.cards[c] = float64(PCIeBandwidth(&hg.node.Cards[c]).Narrower(hg.totalRate(ports)))
			s.fastest = max(s.fastest, s.cards[c])
		}
	}
	if s.known = s.fastest > 0; !s.known {
		s.fastest = 1
	}
	for c, speed := range s.cards {
		if speed == 0 {
			s.cards[c] = s.fastest
		}
	}
	for p, port := range hg.ports {
		speed := float64(topology.Speed(s.cards[port.CardIndex]).Narrower(port.Rate))
		s.ports[p] = assign.Port{Card: port.CardIndex, Speed: speed, Weight: speed, Cable: p, CableSpeed: speed}
		if port.ReportedRate.Known() {
			s.ports[p].Weight = float64(speedSeenByLibraries(port))
		}
	}
	for order, p := range inPlay {
		s.ports[p].Order = order
		if ways := hg.onCableOf(p, inPlay); len(ways) > 1 {
			s.ports[p].Cable, s.ports[p].CableSpeed = ways[0], hg.cableSpeed(s, ways)
		}
	}
	hg.speeds = s
}

// onCableOf returns those of the ports that share the cable of port p, or nil if it has its own.
func (hg *hostGroup) onCableOf(p int, ports []int) []int {
	if hg.ports[p].Cable == 0 {
		return nil
	}
	return lists.Where(ports, func(q int) bool { return hg.ports[q].Cable == hg.ports[p].Cable })
}

func (hg *hostGroup) cableSpeed(s speeds, ways []int) float64 {
	if rate := hg.ports[ways[0]].Rate; rate.Known() {
		return float64(rate)
	}
	links := 0.0
	for _, p := range ways {
		links += s.ports[p].Speed
	}
	return max(unratedCable*links, s.fastestOf(ways))
}

// totalRate adds up the ports' rates. It is unknown if any of them is.
func (hg *hostGroup) totalRate(ports []int) topology.Speed {
	total := topology.UnknownSpeed
	for _, p := range ports {
		if !hg.ports[p].Rate.Known() {
			return topology.UnknownSpeed
		}
		total += hg.ports[p].Rate
	}
	return total
}

// bandwidth returns what the ports can carry together.
func (s speeds) bandwidth(ports []int) float64 {
	cardLeft, cableUsed := slices.Clone(s.cards), make([]float64, len(s.ports))
	total := 0.0
	for _, p := range ports {
		port := s.ports[p]
		carried := min(port.Speed, cardLeft[port.Card], port.CableSpeed-cableUsed[port.Cable])
		cardLeft[port.Card] -= carried
		cableUsed[port.Cable] += carried
		total += carried
	}
	return total
}

func (s speeds) fastestOf(ports []int) (fastest float64) {
	for _, p := range ports {
		fastest = max(fastest, s.ports[p].Speed)
	}
	return fastest
}

// withoutFarSlower leaves out the ports that are far slower than the best of them.
// Libraries deal small messages to all of a rank's ports alike, so such a port would hold the rank up.
func (s speeds) withoutFarSlower(ports []int) []int {
	fastest := s.fastestOf(ports)
	return lists.Where(ports, func(p int) bool { return !farSlower(s.ports[p].Speed, fastest) })
}
