package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// pcieEfficiency is what packet headers and flow control leave of a PCIe link, as UCX reckons it.
	pcieEfficiency = 0.895
	// farSlower is how many times slower than the best a port must be to risk being left out.
	// It is just over four, so that one quarter exactly is not decided by rounding.
	farSlower = 4.02
	// unhindered is the Gb/s up to which a card takes too little of any link between sockets to be slowed by it.
	unhindered = 10
)

// PCIeBandwidth returns the payload that a card's PCIe link can carry.
func PCIeBandwidth(card *topology.Card) topology.Speed { return card.Link * pcieEfficiency }

// speeds holds what each of a node's cards and ports can carry, with none left unknown.
type speeds struct {
	cards []float64
	ports []assign.Port
	// fastest is the fastest card in play, in Gb/s if known is set.
	fastest float64
	known   bool
}

// speedsOf works out the speeds when only the given ports are in play. A card
// of unknown speed counts as equal to the fastest of the others.
func speedsOf(k *kind, inPlay []int) speeds {
	s := speeds{cards: make([]float64, len(k.node.Cards))}
	for c := range k.node.Cards {
		ports := lists.Where(inPlay, func(p int) bool { return k.ports[p].CardIndex == c })
		if len(ports) == 0 {
			continue
		}
		s.cards[c] = float64(PCIeBandwidth(&k.node.Cards[c]).Narrower(k.totalRate(ports)))
		s.fastest = max(s.fastest, s.cards[c])
	}
	if s.known = s.fastest > 0; !s.known {
		s.fastest = 1
	}
	for c, speed := range s.cards {
		if speed == 0 {
			s.cards[c] = s.fastest
		}
	}
	for _, port := range k.ports {
		speed := topology.Speed(s.cards[port.CardIndex]).Narrower(port.Rate)
		s.ports = append(s.ports, assign.Port{Card: port.CardIndex, Speed: float64(speed)})
	}
	return s
}

// remoteFactorOf returns the default for a job on those kinds of node. Where crossing sockets
// costs nothing, to favour the near cards would only leave the far ones partly idle.
func remoteFactorOf(kinds []*kind) float64 {
	for _, k := range kinds {
		if s := speedsOf(k, k.usable()); !s.known || s.fastest > unhindered {
			return DefaultRemoteFactor
		}
	}
	return 1
}

// totalRate adds up the ports' rates. It is unknown if any of them is.
func (k *kind) totalRate(ports []int) topology.Speed {
	total := topology.UnknownSpeed
	for _, p := range ports {
		if !k.ports[p].Rate.Known() {
			return topology.UnknownSpeed
		}
		total += k.ports[p].Rate
	}
	return total
}

// bandwidth returns what the ports can carry together.
func (s speeds) bandwidth(ports []int) float64 {
	carried := make([]float64, len(s.cards))
	for _, p := range ports {
		carried[s.ports[p].Card] += s.ports[p].Speed
	}
	total := 0.0
	for c, speed := range carried {
		total += min(speed, s.cards[c])
	}
	return total
}

// farSlowerPorts marks the usable ports that are far slower than the best of their plane.
func (s speeds) farSlowerPorts(k *kind) []bool {
	slow := make([]bool, len(k.ports))
	for _, ports := range k.usableByPlane() {
		for _, p := range ports {
			slow[p] = slices.ContainsFunc(ports, func(other int) bool { return s.ports[other].Speed > farSlower*s.ports[p].Speed })
		}
	}
	return slow
}
