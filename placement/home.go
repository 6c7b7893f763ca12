package placement

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// homedGroup is ranks of one class that have the same ports, and the same home and preferred port among them.
type homedGroup struct {
	assign.Group
	home, preferred int
}

// chooseHomes splits the groups by home and by preferred port. All homes are on the first
// plane, since ranks that use nothing else must reach each other too.
func (h *hostProblem) chooseHomes(ctx context.Context, groups []assign.Group) ([]homedGroup, error) {
	homed := make([]homedGroup, len(groups))
	for g, group := range groups {
		homed[g].Group = group
	}
	onFirstPlane := func(p int) bool { return slices.Contains(h.planes[0], p) }
	homed, err := h.splitByPort(ctx, homed, onFirstPlane, func(g *homedGroup, p int) { g.home, g.preferred = p, p })
	if err != nil || len(h.planes) <= 1 {
		return homed, err
	}
	return h.splitByPort(ctx, homed, func(int) bool { return true }, func(g *homedGroup, p int) { g.preferred = p })
}

// splitByPort picks one eligible port of each rank, so that the load is even if each uses only that one.
func (h *hostProblem) splitByPort(ctx context.Context, groups []homedGroup, eligible func(int) bool, give func(*homedGroup, int)) ([]homedGroup, error) {
	problem := *h.atFactor(h.options.remoteFactors()[0])
	classes := make([]assign.Class, len(groups))
	choice := false
	for g, group := range groups {
		ports := lists.Where(group.Ports, eligible)
		slices.Sort(ports)
		classes[g] = problem.Classes[group.Class]
		classes[g].Ranks, classes[g].Choices = group.Ranks, [][]int{ports}
		give(&groups[g], ports[0])
		choice = choice || len(ports) > 1
	}
	if !choice {
		return groups, nil
	}
	problem.Classes = classes
	parts, err := problem.Solve(ctx)
	split := make([]homedGroup, len(parts))
	for i, part := range parts {
		split[i] = groups[part.Class]
		split[i].Ranks = part.Ranks
		give(&split[i], part.Ports[0])
	}
	return split, err
}
