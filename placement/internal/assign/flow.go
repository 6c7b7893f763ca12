package assign

import "cmp"

// price is a cost whose parts count in order: a later one only breaks ties.
type price struct{ distance, cardLoad, portLoad, order int64 }

func (a price) plus(b price, times int64) price {
	return price{a.distance + times*b.distance, a.cardLoad + times*b.cardLoad, a.portLoad + times*b.portLoad, a.order + times*b.order}
}

func (a price) less(b price) bool {
	return cmp.Or(a.distance-b.distance, a.cardLoad-b.cardLoad, a.portLoad-b.portLoad, a.order-b.order) < 0
}

// edge carries ranks. Its nth rank pays fixed plus n times rising, which makes even loads cheapest.
type edge struct {
	from, to       int
	capacity, flow int
	fixed, rising  price
	// speed is set on the edges that stand for a card or a port.
	speed float64
}

// step is how a search reached a vertex: over an edge, forwards if sign is 1 and backwards if it is -1.
type step struct {
	reached bool
	cost    price
	edge    *edge
	sign    int
}

// network is a flow network from vertex 0 to its last vertex.
type network struct {
	edges []edge
	steps []step
}

// augment sends one more rank from source to sink, along the cheapest path if priced.
// It searches as Bellman and Ford do. When there is no path, steps tells what was reached.
func (n *network) augment(priced bool) (sent bool) {
	clear(n.steps)
	n.steps[0].reached = true
	for changed := true; changed; {
		changed = false
		for i := range n.edges {
			e := &n.edges[i]
			changed = e.flow < e.capacity && n.relax(e, e.from, e.to, 1, priced) || changed
			changed = e.flow > 0 && n.relax(e, e.to, e.from, -1, priced) || changed
		}
	}
	sink := len(n.steps) - 1
	for at := sink; at != 0 && n.steps[at].reached; {
		step := n.steps[at]
		step.edge.flow += step.sign
		at = step.edge.from + step.edge.to - at
	}
	return n.steps[sink].reached
}

func (n *network) relax(e *edge, from, to, sign int, priced bool) bool {
	if !n.steps[from].reached || n.steps[to].reached && !priced {
		return false
	}
	nth := int64(e.flow + max(sign, 0))
	cost := n.steps[from].cost.plus(e.fixed.plus(e.rising, nth), int64(sign))
	if n.steps[to].reached && !cost.less(n.steps[to].cost) {
		return false
	}
	n.steps[to] = step{true, cost, e, sign}
	return true
}
