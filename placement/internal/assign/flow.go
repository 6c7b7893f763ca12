package assign

import "iter"

// price is a cost whose parts count in order: a later one only breaks ties.
type price struct{ distance, cardLoad, portLoad, order int64 }

func (a price) plus(b price, times int64) price {
	return price{a.distance + times*b.distance, a.cardLoad + times*b.cardLoad, a.portLoad + times*b.portLoad, a.order + times*b.order}
}

func (a price) less(b price) bool {
	switch {
	case a.distance != b.distance:
		return a.distance < b.distance
	case a.cardLoad != b.cardLoad:
		return a.cardLoad < b.cardLoad
	case a.portLoad != b.portLoad:
		return a.portLoad < b.portLoad
	}
	return a.order < b.order
}

// edge carries ranks. Its nth rank pays fixed plus n times rising, which makes even loads cheapest.
type edge struct {
	from, to       int
	capacity, flow int
	fixed, rising  price
	// speed is set on the edges that stand for a card or a port.
	speed float64
}

// step is how a search reached a vertex.
type step struct {
	reached bool
	cost    price
	edge    int
	sign    int
	// freshUntil is the turn by which every edge has seen this cost.
	freshUntil int
}

// network is a flow network from vertex 0 to its last vertex.
type network struct {
	edges []edge
	steps []step
}

// augment sends up to most more ranks from source to sink along one path, the cheapest if priced,
// and returns how many. When there is no path, steps tells what was reached.
func (n *network) augment(most int, priced bool) int {
	n.search(priced)
	sink := len(n.steps) - 1
	if !n.steps[sink].reached {
		return 0
	}
	for e, sign := range n.pathTo(sink) {
		if sign > 0 {
			most = min(most, e.capacity-e.flow)
		} else {
			most = min(most, e.flow)
		}
	}
	for e, sign := range n.pathTo(sink) {
		e.flow += sign * most
	}
	return most
}

// pathTo yields the edges by which the search reached a vertex, last first, each with its direction.
func (n *network) pathTo(vertex int) iter.Seq2[*edge, int] {
	return func(yield func(*edge, int) bool) {
		for at := vertex; at != 0; {
			step := &n.steps[at]
			e := &n.edges[step.edge]
			if at = e.from + e.to - at; !yield(e, step.sign) {
				return
			}
		}
	}
}

// search is Bellman and Ford's: it goes round the edges until each has seen the latest cost of its ends.
func (n *network) search(priced bool) {
	steps, round := n.steps, len(n.edges)
	clear(steps)
	steps[0] = step{reached: true, freshUntil: round}
	for turn, i, end := 0, 0, round; turn < end; turn++ {
		e := &n.edges[i]
		if e.flow < e.capacity && turn < steps[e.from].freshUntil && n.relax(i, e.from, e.to, 1, priced) {
			end = turn + round + 1
			steps[e.to].freshUntil = end
		}
		if e.flow > 0 && turn < steps[e.to].freshUntil && n.relax(i, e.to, e.from, -1, priced) {
			end = turn + round + 1
			steps[e.from].freshUntil = end
		}
		if i++; i == round {
			i = 0
		}
	}
}

func (n *network) relax(index, from, to, sign int, priced bool) bool {
	e, next := &n.edges[index], &n.steps[to]
	nth := int64(e.flow + max(sign, 0))
	cost := n.steps[from].cost.plus(e.fixed.plus(e.rising, nth), int64(sign))
	if next.reached && (!priced || !cost.less(next.cost)) {
		return false
	}
	next.reached, next.cost, next.edge, next.sign = true, cost, index, sign
	return true
}
