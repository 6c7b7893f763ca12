package assign

import (
	"context"
	"math"
)

// distanceUnit turns a mean distance into a whole number. Every count up to 16
// divides it, so the means of most bindings stay exact.
const distanceUnit = 720720 * 64

// Exact gives each rank one port, from the first of its Choices. It finds the
// best worst share, with Cost, shared cables and Busy ignored; among those the least total distance;
// then the most even cards, then ports; and then gives early classes early ports.
func (p *Problem) Exact(ctx context.Context) ([]Group, error) {
	net, ranks := p.network(), p.rankCount()
	// Raise the time that a card or port may take until every rank fits. No rank
	// gets through sooner than by widening the tightest edge that blocks it.
	net.allow(float64(ranks) / sum(p.CardSpeeds))
	for placed := 0; placed < ranks; {
		sent := net.augment(ranks, false)
		if placed += sent; sent == 0 {
			net.allow(net.nextTime())
		}
	}
	for i := range net.edges {
		net.edges[i].flow = 0
	}
	for range ranks {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		net.augment(1, true)
	}
	var groups []Group
	for _, e := range net.edges {
		if class := e.from - 1; e.flow > 0 && class >= 0 && class < len(p.Classes) {
			groups = append(groups, Group{Class: class, Ports: []int{e.to - 1 - len(p.Classes)}, Ranks: e.flow})
		}
	}
	return groups, nil
}

// network builds source → classes → ports → cards → sink.
func (p *Problem) network() *network {
	firstPort := 1 + len(p.Classes)
	firstCard := firstPort + len(p.Ports)
	sink := firstCard + len(p.CardSpeeds)
	edges := sink - 1
	for _, class := range p.Classes {
		edges += len(class.Choices[0])
	}
	net := &network{edges: make([]edge, 0, edges), steps: make([]step, sink+1)}
	for c, class := range p.Classes {
		net.edges = append(net.edges, edge{to: 1 + c, capacity: class.Ranks})
		for _, port := range class.Choices[0] {
			net.edges = append(net.edges, edge{from: 1 + c, to: firstPort + port, capacity: class.Ranks, fixed: price{
				distance: int64(math.Round(class.Distance[port] * distanceUnit)),
				order:    int64((len(p.Classes) - c) * p.Ports[port].Order),
			}})
		}
	}
	for i, port := range p.Ports {
		net.edges = append(net.edges, edge{from: firstPort + i, to: firstCard + port.Card, speed: port.Speed, rising: price{portLoad: 1}})
	}
	for i, speed := range p.CardSpeeds {
		net.edges = append(net.edges, edge{from: firstCard + i, to: sink, speed: speed, rising: price{cardLoad: 1}})
	}
	return net
}

// allow lets each card and port take as many ranks as it can serve in that time.
func (n *network) allow(time float64) {
	for i := range n.edges {
		if e := &n.edges[i]; e.speed > 0 {
			e.capacity = int(min(time*e.speed*(1+tolerance), math.MaxInt32))
		}
	}
}

// nextTime returns the least time that widens an edge at which the last search stopped.
func (n *network) nextTime() float64 {
	time := math.Inf(1)
	for _, e := range n.edges {
		if e.speed > 0 && n.steps[e.from].reached && !n.steps[e.to].reached {
			time = min(time, float64(e.capacity+1)/e.speed)
		}
	}
	return time
}
