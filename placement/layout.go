package placement

import (
	"cmp"
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// layout hands the solved groups to the host's ranks and records the reasons.
func (h *hostProblem) layout(ctx context.Context, solved []assign.Group) (_ Layout, err error) {
	layout := Layout{Node: h.node, CPUs: h.shape.CPUs, Unusable: h.unusable, Seats: make([]Seat, len(h.shape.Bindings))}
	groups, loads := make([]seatGroup, len(solved)), h.loadsOf(solved)
	for i, g := range solved {
		groups[i] = seatGroup{h.seat(&h.classes[g.Class], g.Ports, loads), g.Class, g.Ranks}
	}
	if len(h.planes) > 0 {
		layout.Prediction = h.prediction(solved)
		if groups, err = h.chooseHomes(ctx, groups); err != nil {
			return Layout{}, err
		}
	}
	for c, class := range h.classes {
		for i, seat := range h.deal(lists.Where(groups, func(g seatGroup) bool { return g.class == c })) {
			local := class.ranks[i]
			seat.Binding = h.shape.Bindings[local]
			if h.gpus != nil {
				seat.GPUs = h.gpus[local]
			}
			layout.Seats[local] = seat
		}
	}
	return layout, nil
}

// seatGroup is some ranks of one class that get the same ports and home. The Seat has no CPUs or GPUs yet.
type seatGroup struct {
	Seat
	class, ranks int
}

// deal takes a seat from each group in turn, so that neighbouring ranks, which often
// send at the same time, are on different cards and then on different ports.
func (h *hostProblem) deal(groups []seatGroup) (seats []Seat) {
	slices.SortFunc(groups, func(a, b seatGroup) int {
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
	for turn := 1; len(groups) > 0; turn++ {
		for _, g := range groups {
			seats = append(seats, g.Seat)
		}
		groups = slices.DeleteFunc(groups, func(g seatGroup) bool { return g.ranks <= turn })
	}
	return seats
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
