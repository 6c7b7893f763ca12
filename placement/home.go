package placement

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// homedGroup is ranks of one class that have the same ports and the same home among them.
type homedGroup struct {
	assign.Group
	home int
}

// chooseHomes splits the groups by home, so that the load is even if each rank uses only its home.
// All homes are on the first plane, since such ranks must reach each other too.
func (h *hostProblem) chooseHomes(ctx context.Context, groups []assign.Group) ([]homedGroup, error) {
	problem := *h.atFactor(h.options.remoteFactors()[0])
	classes, homed := make([]assign.Class, len(groups)), make([]homedGroup, len(groups))
	choice := false
	for g, group := range groups {
		homes := lists.Where(group.Ports, func(p int) bool { return slices.Contains(h.planes[0], p) })
		slices.Sort(homes)
		classes[g] = problem.Classes[group.Class]
		classes[g].Ranks, classes[g].Choices = group.Ranks, [][]int{homes}
		homed[g], choice = homedGroup{group, homes[0]}, choice || len(homes) > 1
	}
	if !choice {
		return homed, nil
	}
	problem.Classes, homed = classes, nil
	parts, err := problem.Solve(ctx)
	for _, part := range parts {
		group := groups[part.Class]
		group.Ranks = part.Ranks
		homed = append(homed, homedGroup{group, part.Ports[0]})
	}
	return homed, err
}
