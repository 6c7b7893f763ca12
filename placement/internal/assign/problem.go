// Package assign solves the arithmetic of giving ports to ranks on one host.
// It knows speeds, distances and counts, and nothing of hardware or policies.
package assign

import (
	"context"
	"slices"
)

// tolerance keeps the rounding of sums from deciding anything.
const tolerance = 1e-6

// Exceeds reports whether a is greater than b by more than rounding.
func Exceeds(a, b float64) bool { return a > b*(1+tolerance) }

// Problem is the ranks and ports of one host.
type Problem struct {
	CardSpeeds []float64
	Ports      []Port
	Classes    []Class
}

// Port is a port on Problem.CardSpeeds[Card].
type Port struct {
	Card int
	// Speed is at most that of its card and of its cable.
	Speed float64
	// Weight is the speed that libraries take it to have, and so sets its part of a rank's bytes.
	Weight float64
	// Cable is the position of the first port on the same cable, which is usually the port itself.
	Cable      int
	CableSpeed float64
	// Order is its position among the ports in play. Ties go by it, so that the other ports change nothing.
	Order int
	// Busy is the traffic of other jobs on the port, counted in ranks.
	Busy float64
}

// Class is ranks that are interchangeable.
type Class struct {
	Ranks int
	// Distance and Cost hold a value for each port. Cost is how long a byte
	// takes there, against a byte that stays on its socket.
	Distance []float64
	Cost     []float64
	// Choices has an entry for each port that a rank gets: the ports that it may be.
	// Picking any unpicked port of each entry in turn must never run out.
	Choices [][]int
}

// Group is ranks of one class that got the same ports, one from each of its Choices.
type Group struct {
	Class int
	Ports []int
	Ranks int
}

// Outcome is what a host's slowest rank gets when all send at once.
type Outcome struct {
	Share float64
	// Port is where the rank is held up; by the port's card if AtCard is set.
	Port   int
	AtCard bool
}

// With returns the problem with each class's Choices set.
func (p *Problem) With(choices [][][]int) *Problem {
	with := *p
	with.Classes = slices.Clone(p.Classes)
	for c := range with.Classes {
		with.Classes[c].Choices = choices[c]
	}
	return &with
}

// Solve gives each rank a port from each of its Choices. With one port a rank it takes the
// exact answer, unless the search does better by counting what that one ignores.
func (p *Problem) Solve(ctx context.Context) ([]Group, error) {
	if slices.ContainsFunc(p.Classes, func(c Class) bool { return len(c.Choices) > 1 }) {
		return p.search(ctx)
	}
	exact, err := p.Exact(ctx)
	if err != nil || p.exactSuffices() {
		return exact, err
	}
	searched, err := p.search(ctx)
	if err != nil {
		return nil, err
	}
	// Only the search knows of other jobs, so beside them it wins a tie.
	bySearch, byExact := p.Evaluate(searched).Share, p.Evaluate(exact).Share
	if Exceeds(bySearch, byExact) || !Exceeds(byExact, bySearch) && slices.ContainsFunc(p.Ports, func(port Port) bool { return port.Busy > 0 }) {
		return searched, nil
	}
	return exact, nil
}

// exactSuffices reports whether the problem has nothing that Exact ignores.
func (p *Problem) exactSuffices() bool {
	for _, class := range p.Classes {
		for _, port := range class.Choices[0] {
			if class.Cost[port] != 1 {
				return false
			}
		}
	}
	for i, port := range p.Ports {
		if port.Cable != i || port.Busy > 0 {
			return false
		}
	}
	return true
}

// Evaluate predicts the outcome of an assignment.
func (p *Problem) Evaluate(groups []Group) Outcome {
	load := newLoad(p)
	for _, g := range groups {
		load.add(g.Class, g.Ports, g.Ranks)
	}
	hot := load.hottest()
	outcome := Outcome{Share: 1 / load.time[hot], Port: len(p.Ports), AtCard: hot < len(p.CardSpeeds)}
	for _, g := range groups {
		for _, port := range g.Ports {
			if on := load.resources(port); slices.Contains(on[:], hot) {
				outcome.Port = min(outcome.Port, port)
			}
		}
	}
	return outcome
}

// Ceiling returns a share that no assignment can beat, cheaply and not tightly:
// all that the cards could carry, divided evenly among the ranks.
func (p *Problem) Ceiling() float64 {
	carried := make([]float64, len(p.CardSpeeds))
	for _, class := range p.Classes {
		for _, port := range slices.Concat(class.Choices...) {
			card := p.Ports[port].Card
			carried[card] = max(carried[card], p.CardSpeeds[card]/class.Cost[port])
		}
	}
	return sum(carried) / float64(p.rankCount())
}

func (p *Problem) rankCount() int {
	ranks := 0
	for _, class := range p.Classes {
		ranks += class.Ranks
	}
	return ranks
}

func sum(values []float64) float64 {
	total := 0.0
	for _, value := range values {
		total += value
	}
	return total
}
