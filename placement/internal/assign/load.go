package assign

import (
	"cmp"
	"math"
)

// load tracks how full the resources are: first the cards, then the cables.
type load struct {
	*Problem
	// time is how long each resource needs when every rank sends one unit.
	time  []float64
	ranks []int
	// work is the total cost of the bytes, which rises with each that leaves its socket.
	work     float64
	tieBreak tieBreak
}

// tieBreak ranks assignments of equal share: total distance, then the unevenness
// of the cards, then of the ports, then how late the ports are in PCI order.
// Unevenness is the sum of squared rank counts, which on a port include those of other jobs.
type tieBreak struct {
	distance, ports float64
	cards, lateness int
}

func (m tieBreak) less(other tieBreak) bool {
	if math.Abs(m.distance-other.distance) > tolerance {
		return m.distance < other.distance
	}
	return cmp.Or(m.cards-other.cards, cmp.Compare(math.Round(m.ports/tolerance), math.Round(other.ports/tolerance)), m.lateness-other.lateness) < 0
}

func newLoad(p *Problem) *load {
	resources := len(p.CardSpeeds) + len(p.Ports)
	l := &load{Problem: p, time: make([]float64, resources), ranks: make([]int, resources)}
	for i, port := range p.Ports {
		l.time[port.Card] += port.Busy / p.CardSpeeds[port.Card]
		l.time[l.cableResource(i)] += port.Busy / port.CableSpeed
	}
	return l
}

func (l *load) cableResource(port int) int { return len(l.CardSpeeds) + l.Ports[port].Cable }

// resources returns the two that a byte through port passes.
func (l *load) resources(port int) [2]int { return [2]int{l.Ports[port].Card, l.cableResource(port)} }

// add puts ranks on ports, or takes them off if negative. A rank splits its
// bytes over its ports in proportion to their weights.
func (l *load) add(class int, ports []int, ranks int) {
	c := &l.Classes[class]
	weights := 0.0
	for _, port := range ports {
		weights += l.Ports[port].Weight
	}
	for _, port := range ports {
		card, own := l.Ports[port].Card, l.cableResource(port)
		bytes := float64(ranks) * l.Ports[port].Weight / weights
		work := bytes * c.Cost[port]
		l.time[card] += work / l.CardSpeeds[card]
		l.time[own] += work / l.Ports[port].CableSpeed
		l.work += work
		l.tieBreak.distance += bytes * c.Distance[port]
		l.tieBreak.cards += ranks * (2*l.ranks[card] + ranks)
		l.tieBreak.ports += float64(ranks*(2*l.ranks[own]+ranks)) + 2*float64(ranks)*l.Ports[port].Busy
		l.tieBreak.lateness += ranks * l.Ports[port].Order
		l.ranks[card] += ranks
		l.ranks[own] += ranks
	}
}

// hottest returns the resource that takes longest of those that the ranks use; the first of equals, so a card before its cable.
func (l *load) hottest() int {
	hot := -1
	for resource, time := range l.time {
		if l.ranks[resource] > 0 && (hot < 0 || Exceeds(time, l.time[hot])) {
			hot = resource
		}
	}
	return hot
}
