package placement

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// chooseHomes splits the groups by home and by preferred port. All homes are on the first
// plane, since ranks that use nothing else must reach each other too.
func (h *hostProblem) chooseHomes(ctx context.Context, groups []seatGroup) ([]seatGroup, error) {
	groups, err := h.splitByPort(ctx, groups, h.planes[0], func(seat *Seat, at int) { seat.Home, seat.Preferred = at, at })
	if err != nil || len(h.planes) == 1 {
		return groups, err
	}
	return h.splitByPort(ctx, groups, h.usable(), func(seat *Seat, at int) { seat.Preferred = at })
}

// splitByPort picks one eligible port of each rank, so that the load is even if each uses only that one.
// It calls give with that port's position in the seat's Ports.
func (h *hostProblem) splitByPort(ctx context.Context, groups []seatGroup, eligible []int, give func(seat *Seat, at int)) (split []seatGroup, err error) {
	if !slices.ContainsFunc(groups, func(g seatGroup) bool { return len(g.Ports) > 1 }) {
		return groups, nil
	}
	base := h.atFactor(h.options.remoteFactors()[0])
	problem := assign.Problem{CardSpeeds: base.CardSpeeds, Ports: base.Ports}
	for _, g := range groups {
		class := base.Classes[g.class]
		class.Ranks, class.Choices = g.ranks, [][]int{lists.Where(eligible, func(p int) bool { return slices.Contains(g.Ports, p) })}
		problem.Classes = append(problem.Classes, class)
	}
	parts, err := problem.Solve(ctx)
	for _, part := range parts {
		g := groups[part.Class]
		g.ranks = part.Ranks
		give(&g.Seat, slices.Index(g.Ports, part.Ports[0]))
		split = append(split, g)
	}
	return split, err
}
