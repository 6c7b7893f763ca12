package placement

import (
	"cmp"
	"context"

	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// hostProblem is the ranks of one host, and of all hosts that are like it and have like ranks.
type hostProblem struct {
	*hostGroup
	shape   mapping.Shape
	gpus    [][]int
	options Options
	classes []class
	// scale turns the host's shares into Gb/s, where it knows no speed and other hosts do.
	scale float64
	// byFactor holds the host's speeds, distances and costs at each remote factor, without any Choices.
	byFactor map[float64]*assign.Problem
}

func newHostProblem(hg *hostGroup, shape mapping.Shape, gpus [][]int, options Options) *hostProblem {
	options.RemoteFactor = cmp.Or(options.RemoteFactor, hg.node.RemoteFactor)
	return &hostProblem{
		hostGroup: hg, shape: shape, gpus: gpus, options: options, classes: classify(hg, shape.Bindings, gpus),
		scale: 1, byFactor: map[float64]*assign.Problem{},
	}
}

func (h *hostProblem) atFactor(factor float64) *assign.Problem {
	if h.byFactor[factor] == nil {
		problem := &assign.Problem{CardSpeeds: h.speeds.cards, Ports: h.speeds.ports, Classes: make([]assign.Class, len(h.classes))}
		for c, class := range h.classes {
			distance, cost := make([]float64, len(h.ports)), make([]float64, len(h.ports))
			for p, port := range h.ports {
				view := class.views[port.CardIndex]
				distance[p], cost[p] = float64(view.planned), 1+view.offSocket*(1/factor-1)
			}
			problem.Classes[c] = assign.Class{Ranks: len(class.ranks), Distance: distance, Cost: cost}
		}
		h.byFactor[factor] = problem
	}
	return h.byFactor[factor]
}

// shares returns what the host's slowest rank gets with those ports.
func (h *hostProblem) shares(groups []assign.Group) (s shares) {
	for i, factor := range h.options.remoteFactors() {
		s[i] = h.scale * h.atFactor(factor).Evaluate(groups).Share
	}
	return s
}

// ceiling returns shares that the candidate will not beat, for far less work than solving it.
func (h *hostProblem) ceiling(c candidate) (s shares) {
	if c.asUCX {
		return h.shares(h.unplanned())
	}
	choices := h.choices(c)
	for i, factor := range h.options.remoteFactors() {
		s[i] = h.scale * h.atFactor(factor).With(choices).Ceiling()
	}
	return s
}

func (h *hostProblem) solve(ctx context.Context, c candidate) ([]assign.Group, error) {
	if c.asUCX {
		return h.unplanned(), ctx.Err()
	}
	return h.atFactor(h.options.remoteFactors()[c.balancedAt]).With(h.choices(c)).Solve(ctx)
}

// sameForEachClass gives all the ranks of a class the same ports.
func (h *hostProblem) sameForEachClass(portsOf func(*class) []int) []assign.Group {
	groups := make([]assign.Group, len(h.classes))
	for c := range h.classes {
		groups[c] = assign.Group{Class: c, Ports: portsOf(&h.classes[c]), Ranks: len(h.classes[c].ranks)}
	}
	return groups
}
