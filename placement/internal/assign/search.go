package assign

import (
	"context"
	"iter"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// The search may look at this many moves, so that its cost grows no faster than the job.
const (
	baseEffort    = 20_000
	effortPerRank = 400
)

// search gives each rank a port from each of its Choices, for a high worst
// share with Cost counted. It is a heuristic: a greedy start, then moves of one
// or two ranks that cool the hottest card or port, then moves that shorten
// distances and even out loads without costing any share.
func (p *Problem) search(ctx context.Context) ([]Group, error) {
	s := &search{load: newLoad(p), groups: make([][]*Group, len(p.Classes))}
	s.fill()
	s.settled = slices.Clone(s.time)
	s.repeat(ctx, s.cool)
	s.repeat(ctx, s.tidy)
	var groups []Group
	for _, g := range slices.Concat(s.groups...) {
		if g.Ranks > 0 {
			groups = append(groups, *g)
		}
	}
	return groups, ctx.Err()
}

func (s *search) repeat(ctx context.Context, improve func() bool) {
	s.effort = baseEffort + effortPerRank*s.rankCount()
	for improved := true; improved && s.effort > 0 && ctx.Err() == nil; {
		improved = improve()
	}
}

type search struct {
	*load
	groups [][]*Group
	// settled is time as it stands without the moves that are being tried.
	settled []float64
	effort  int
}

// move gives one rank of a group other ports.
type move struct {
	from  *Group
	ports []int
}

func (m move) kept() move { return move{m.from, slices.Clone(m.ports)} }

func (s *search) groupOf(class int, ports []int) *Group {
	for _, g := range s.groups[class] {
		if len(g.Ports) == len(ports) && !slices.ContainsFunc(ports, func(port int) bool { return !slices.Contains(g.Ports, port) }) {
			return g
		}
	}
	g := &Group{Class: class, Ports: ports}
	s.groups[class] = append(s.groups[class], g)
	return g
}

// shift takes a move's rank off its ports and onto the new ones, or back if sign is -1.
func (s *search) shift(m move, sign int) {
	m.from.Ranks -= sign
	s.add(m.from.Class, m.from.Ports, -sign)
	s.add(m.from.Class, m.ports, sign)
}

func (s *search) commit(moves []move) bool {
	for _, m := range moves {
		s.shift(m, 1)
		s.groupOf(m.from.Class, m.ports).Ranks++
	}
	copy(s.settled, s.time)
	return len(moves) > 0
}

// try yields each move that takes some of a rank's bytes off a resource, with the move in force.
func (s *search) try(resource int) iter.Seq[move] {
	return func(yield func(move) bool) {
		for _, groups := range s.groups {
			for _, g := range groups {
				for i, old := range g.Ports {
					if on := s.resources(old); g.Ranks > 0 && slices.Contains(on[:], resource) && !s.tryToRelieve(g, i, yield) {
						return
					}
				}
			}
		}
	}
}

// tryToRelieve yields each move that replaces the group's ith port.
func (s *search) tryToRelieve(g *Group, i int, yield func(move) bool) bool {
	m := move{g, slices.Clone(g.Ports)}
	for _, port := range s.Classes[g.Class].Choices[i] {
		if slices.Contains(g.Ports, port) {
			continue
		}
		m.ports[i] = port
		s.effort--
		s.shift(m, 1)
		goOn := yield(m)
		s.shift(m, -1)
		if !goOn || s.effort <= 0 {
			return false
		}
	}
	return true
}

// heated returns the hottest resource that the moves in force made hotter, and its time.
func (s *search) heated(moves ...move) (resource int, time float64) {
	for _, m := range moves {
		for _, port := range m.ports {
			for _, r := range s.resources(port) {
				if s.time[r] > time && Exceeds(s.time[r], s.settled[r]) {
					resource, time = r, s.time[r]
				}
			}
		}
	}
	return resource, time
}

// cool lowers the hottest resource without making another as hot. If no single
// move does, it makes room with a second.
func (s *search) cool() bool {
	hot := s.hottest()
	var best []move
	var bestScore [2]float64
	consider := func(moves ...move) {
		_, time := s.heated(moves...)
		score := [2]float64{time, s.work}
		if Exceeds(s.settled[hot], max(time, s.time[hot])) && (best == nil || before(score[:], bestScore[:])) {
			best, bestScore = lists.Map(moves, move.kept), score
		}
	}
	for first := range s.try(hot) {
		consider(first)
	}
	if best != nil {
		return s.commit(best)
	}
	for first := range s.try(hot) {
		if crowded, _ := s.heated(first); Exceeds(s.settled[hot], s.time[hot]) {
			for second := range s.try(crowded) {
				consider(first, second)
			}
		}
	}
	return s.commit(best)
}

// tidy makes one pass of moves that win a tie and leave the worst share alone.
func (s *search) tidy() bool {
	limit := s.time[s.hottest()]
	moved := false
	for card := range s.CardSpeeds {
		for s.effort > 0 && s.commit(s.tidyingMoves(card, limit)) {
			moved = true
		}
	}
	return moved
}

func (s *search) tidyingMoves(card int, limit float64) []move {
	start := s.tieBreak
	for first := range s.try(card) {
		if !s.tieBreak.less(start) {
			continue
		}
		crowded, time := s.heated(first)
		if !Exceeds(time, limit) {
			return []move{first.kept()}
		}
		for second := range s.try(crowded) {
			if _, time := s.heated(first, second); s.tieBreak.less(start) && !Exceeds(time, limit) {
				return []move{first.kept(), second.kept()}
			}
		}
	}
	return nil
}
