package placement

import (
	"cmp"
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// layout hands the solved groups to the host's ranks and records the reasons. groups is nil for a host without ports.
func (h *hostProblem) layout(ctx context.Context, groups []assign.Group) (Layout, error) {
	layout := Layout{Node: h.node, CPUs: h.shape.CPUs, Unusable: h.unusable, Seats: make([]Seat, len(h.shape.Bindings))}
	homed, err := h.chooseHomes(ctx, groups)
	if err != nil {
		return Layout{}, err
	}
	if groups != nil {
		layout.Prediction = h.prediction(groups)
	}
	loads := h.loadsOf(groups)
	for c := range h.classes {
		ranks := &h.classes[c]
		var offers []seatOffer
		for _, g := range homed {
			if g.Class == c {
				seat := h.seat(ranks, g.Ports, loads)
				seat.Home, seat.Preferred = slices.Index(seat.Ports, g.home), slices.Index(seat.Ports, g.preferred)
				offers = append(offers, seatOffer{Seat: seat, ranksLeft: g.Ranks})
			}
		}
		if offers == nil {
			offers = []seatOffer{{Seat: h.seat(ranks, nil, loads), ranksLeft: len(ranks.ranks)}}
		}
		for i, offer := range h.deal(offers, len(ranks.ranks)) {
			local, seat := ranks.ranks[i], offers[offer].Seat
			seat.Binding = h.shape.Bindings[local]
			if h.gpus != nil {
				seat.GPUs = h.gpus[local]
			}
			layout.Seats[local] = seat
		}
	}
	return layout, nil
}

// seatOffer is a set of ports with a home, and how many more ranks of a class are to get it.
type seatOffer struct {
	Seat
	ranksLeft int
}

// deal hands out the offers in turn, so that neighbouring ranks, which often
// send at the same time, are on different cards and then on different ports.
// It sorts the offers, and returns the position of each rank's.
func (h *hostProblem) deal(offers []seatOffer, ranks int) []int {
	slices.SortFunc(offers, func(a, b seatOffer) int {
		nearerFirst := func(p, q int) int {
			return cmp.Or(
				cmp.Compare(a.Verdicts[p].Distance.OrFarthest(), b.Verdicts[q].Distance.OrFarthest()),
				cmp.Compare(h.positionOnCard(p), h.positionOnCard(q)),
				cmp.Compare(p, q))
		}
		return cmp.Or(
			nearerFirst(a.Ports[a.Home], b.Ports[b.Home]),
			nearerFirst(a.Ports[a.Preferred], b.Ports[b.Preferred]),
			slices.CompareFunc(a.Ports, b.Ports, nearerFirst))
	})
	dealt := make([]int, 0, ranks)
	for len(dealt) < ranks {
		for i := range offers {
			if offers[i].ranksLeft > 0 {
				offers[i].ranksLeft--
				dealt = append(dealt, i)
			}
		}
	}
	return dealt
}

// positionOnCard counts the usable ports before p on its card.
func (h *hostProblem) positionOnCard(p int) int {
	position := 0
	for q := p - 1; q >= 0 && h.ports[q].Card == h.ports[p].Card; q-- {
		if h.unusable[q] == "" {
			position++
		}
	}
	return position
}

func (h *hostProblem) seat(ranks *class, chosen []int, loads []portLoad) Seat {
	seat := Seat{Ports: slices.Clone(chosen), Verdicts: slices.Grow([]Verdict(nil), len(h.ports))}
	for p, port := range h.ports {
		seat.Verdicts = append(seat.Verdicts, Verdict{Cause: h.cause(ranks, chosen, p, loads), Distance: ranks.views[port.CardIndex].distance})
	}
	slices.SortFunc(seat.Ports, func(p, q int) int {
		return cmp.Or(cmp.Compare(seat.Verdicts[p].Distance.OrFarthest(), seat.Verdicts[q].Distance.OrFarthest()), cmp.Compare(p, q))
	})
	return seat
}

// cause names the rule that decided about port p for ranks that got the chosen ports.
func (h *hostProblem) cause(ranks *class, chosen []int, p int, loads []portLoad) Cause {
	view := ranks.views[h.ports[p].CardIndex]
	switch {
	case h.unusable[p] != "":
		return h.unusable[p]
	case slices.Contains(chosen, p):
		return CauseChosen
	case !view.distance.Known():
		return CauseUnknownLocality
	case !slices.ContainsFunc(ranks.reach, func(plane []int) bool { return slices.Contains(plane, p) }):
		return CauseFarFromGPU
	}
	farther, stayedHome := true, true
	for _, q := range chosen {
		if rival := ranks.views[h.ports[q].CardIndex]; h.fabrics[q] == h.fabrics[p] {
			farther = farther && assign.Exceeds(float64(view.planned), float64(rival.planned))
			stayedHome = stayedHome && rival.onSocket()
		}
	}
	switch {
	case farther && h.options.Policy == Nearest:
		return CauseNotNearest
	case farther && stayedHome && !view.onSocket():
		return CauseOffSocket
	case farther:
		return CauseFarther
	case slices.ContainsFunc(chosen, func(q int) bool { return loads[p].exceeds(loads[q]) }):
		return CauseLoad
	default:
		return CauseTie
	}
}

// portLoad is the traffic on a port and on its whole card, counted in ranks.
type portLoad struct{ port, card float64 }

func (l portLoad) exceeds(other portLoad) bool {
	return assign.Exceeds(l.port, other.port) || assign.Exceeds(l.card, other.card)
}

func (h *hostProblem) loadsOf(groups []assign.Group) []portLoad {
	loads, onCard := make([]portLoad, len(h.ports)), make([]float64, len(h.node.Cards))
	for _, g := range groups {
		for _, p := range g.Ports {
			loads[p].port += float64(g.Ranks) / float64(len(g.Ports))
		}
	}
	for p, port := range h.speeds.ports {
		loads[p].port += port.Busy
		onCard[port.Card] += loads[p].port
	}
	for p, port := range h.speeds.ports {
		loads[p].card = onCard[port.Card]
	}
	return loads
}
