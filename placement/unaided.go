package placement

import (
	"cmp"
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// tolerableLoss is how far a plan may fall behind a library that is left to use every port.
// Within it, fewer ports win: they cost less, and they spread small messages too.
const tolerableLoss = 0.05

// keepUpWithLibrary plans again if the trials would make the job slower than it is without a plan. A gain
// under WorthwhileGain can: eleven ranks with one of two ports each leave a twelfth of the two unused.
func (job contest) keepUpWithLibrary(ctx context.Context, candidates []candidate, kept []trial) ([]trial, error) {
	floor := (1 - tolerableLoss) * job.slowest(func(_ int, h *host) assign.Outcome { return h.unaided() })
	if !assign.Exceeds(floor, job.slowest(func(i int, h *host) assign.Outcome { return h.allToAll(kept[i]) })) {
		return kept, nil
	}
	for i, c := range candidates {
		candidates[i].alike = c.ports > 1 && job.hosts[0].options.PortsPerRank == 0
	}
	// Unlike counts stay where they are the only way to what ranks in pairs get from them.
	floor = max(floor, (1-tolerableLoss)*job.worstShare(kept))
	again, err := job.pick(ctx, candidates, floor)
	if err == nil && assign.Exceeds(floor, job.worstShare(again)) {
		return kept, nil
	}
	return again, err
}

// unaided is the outcome when every rank spreads its bytes over all the ports in its reach.
func (h *host) unaided() assign.Outcome {
	return h.unsolved(func(ranks *class) []int { return slices.Concat(ranks.fastReach...) }).outcome
}

// unsolved is the trial in which all the ranks of a class have the same ports, none of them slow.
func (h *host) unsolved(portsOf func(*class) []int) trial {
	groups := make([]assign.Group, len(h.classes))
	for c := range h.classes {
		groups[c] = assign.Group{Class: c, Ports: portsOf(&h.classes[c]), Ranks: len(h.classes[c].seats)}
	}
	return trial{groups: groups, outcome: h.unconstrained().Evaluate(groups), withoutSlow: true}
}

// allToAll is a trial's outcome when each rank sends to all the ranks of a like host. To a rank
// with fewer ports it sends through only that many of its own, the nearest.
func (h *host) allToAll(t trial) assign.Outcome {
	ranksWith := make([]int, len(h.ports)+1)
	for _, g := range t.groups {
		ranksWith[len(g.Ports)] += g.Ranks
	}
	if slices.Contains(ranksWith, len(h.shape.Bindings)) {
		return t.outcome
	}
	problem := h.unconstrained()
	var streams []assign.Group
	for _, g := range t.groups {
		distance := problem.Classes[g.Class].Distance
		nearestFirst := slices.SortedFunc(slices.Values(g.Ports), func(p, q int) int { return cmp.Or(cmp.Compare(distance[p], distance[q]), p-q) })
		for ports, peers := range ranksWith {
			if peers > 0 {
				streams = append(streams, assign.Group{Class: g.Class, Ports: nearestFirst[:min(ports, len(g.Ports))], Ranks: g.Ranks * peers})
			}
		}
	}
	outcome := problem.Evaluate(streams)
	outcome.Share *= float64(len(h.shape.Bindings))
	return outcome
}
