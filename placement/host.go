package placement

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// host is one kind of node with one shape of ranks on it.
type host struct {
	*kind
	shape   mapping.Shape
	gpus    [][]int
	options Options
	speeds  speeds
	classes []class
	// slow marks the ports that are far slower than the best of their plane.
	slow []bool
	// trials holds the candidates that have been solved.
	trials map[candidate]trial
}

func newHost(k *kind, shape mapping.Shape, gpus [][]int, options Options) *host {
	h := &host{kind: k, shape: shape, gpus: gpus, options: options, speeds: speedsOf(k, k.usable())}
	h.slow = h.speeds.farSlowerPorts(k)
	h.trials = map[candidate]trial{}
	cpus := make([]cpuset.Set, len(shape.Bindings))
	for seat, binding := range shape.Bindings {
		cpus[seat] = binding.CPUs
	}
	h.classes = classify(k, cpus, gpus, h.slow)
	return h
}

// candidate is one way to plan a job.
type candidate struct {
	ports     int
	offSocket bool
	// alike gives all of a host's ranks as many ports as the one that can have fewest.
	alike bool
}

// trial is a candidate solved for one host.
type trial struct {
	groups  []assign.Group
	outcome assign.Outcome
	// withoutSlow is set when the slow ports were left out.
	withoutSlow bool
}

// try solves a candidate. A far slower port is used only as a rank's one port,
// and only if that does not slow the job: libraries deal small messages to all
// of a rank's ports alike.
func (h *host) try(ctx context.Context, c candidate) (trial, error) {
	if solved, found := h.trials[c]; found {
		return solved, nil
	}
	best, err := h.solve(ctx, c, true)
	if err == nil && h.mayUseSlowPorts(c) {
		var with trial
		if with, err = h.solve(ctx, c, false); !assign.Exceeds(best.outcome.Share, with.outcome.Share) {
			best = with
		}
	}
	h.trials[c] = best
	return best, err
}

func (h *host) mayUseSlowPorts(c candidate) bool {
	return c.ports == 1 && slices.Contains(h.slow, true)
}

// ceiling returns a share that the candidate will not beat, for far less work than trying it.
func (h *host) ceiling(c candidate) float64 {
	problem := h.problem(c, true)
	ceiling := problem.Ceiling()
	if h.mayUseSlowPorts(c) {
		return max(ceiling, h.problem(c, false).Ceiling())
	}
	if whole, found := h.trials[candidate{ports: 1, offSocket: c.offSocket}]; found && c.ports > 1 {
		ceiling = min(ceiling, problem.CeilingOfSplitting(whole.outcome.Share))
	}
	return ceiling
}

func (h *host) solve(ctx context.Context, c candidate, withoutSlow bool) (trial, error) {
	problem := h.problem(c, withoutSlow)
	var best trial
	for i, solver := range h.solvers(c, problem) {
		if i > 0 && !assign.Exceeds(problem.Ceiling(), best.outcome.Share) {
			break
		}
		groups, err := solver(ctx)
		if err != nil {
			return trial{}, err
		}
		if outcome := problem.Evaluate(groups); assign.Exceeds(outcome.Share, best.outcome.Share) {
			best = trial{groups: groups, outcome: outcome, withoutSlow: withoutSlow}
		}
	}
	return best, nil
}

// solvers lists what to run on a problem; a later one must do strictly better to count.
// The exact solver knows no cost of crossing sockets, so under Auto the search may beat it.
func (h *host) solvers(c candidate, problem *assign.Problem) []func(context.Context) ([]assign.Group, error) {
	solvers := []func(context.Context) ([]assign.Group, error){problem.Exact, problem.Search}
	switch {
	case c.ports > 1 || c.offSocket:
		return solvers[1:]
	case h.options.Policy == Auto:
		return solvers
	default:
		return solvers[:1]
	}
}

func (h *host) problem(c candidate, withoutSlow bool) *assign.Problem {
	problem := h.unconstrained()
	if c.alike {
		for i := range h.classes {
			c.ports = min(c.ports, len(h.choices(&h.classes[i], c, withoutSlow)))
		}
	}
	problem.Flexible = h.options.PortsPerRank == 0 && c.ports > 1 && !c.alike && len(h.classes[0].reach) == 1
	for i := range h.classes {
		problem.Classes[i].Choices = h.choices(&h.classes[i], c, withoutSlow)
	}
	return problem
}

// unconstrained returns the host's speeds, distances and costs, without any Choices.
func (h *host) unconstrained() *assign.Problem { return h.withRemoteFactor(h.options.RemoteFactor) }

func (h *host) withRemoteFactor(factor float64) *assign.Problem {
	problem := &assign.Problem{CardSpeeds: h.speeds.cards, Ports: h.speeds.ports}
	for _, class := range h.classes {
		solved := assign.Class{Ranks: len(class.seats)}
		for _, port := range h.ports {
			view := class.views[port.CardIndex]
			solved.Distance = append(solved.Distance, float64(view.Planned))
			solved.Cost = append(solved.Cost, 1+view.OffSocket*(1/factor-1))
		}
		problem.Classes = append(problem.Classes, solved)
	}
	return problem
}
