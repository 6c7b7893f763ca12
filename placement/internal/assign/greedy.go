package assign

import (
	"cmp"
	"slices"
)

// fill places every rank in turn on the cheapest, then emptiest, then nearest
// ports. Classes with the least choice go first, so that the rest fill the gaps.
func (s *search) fill() {
	order := make([]int, len(s.Classes))
	for c := range order {
		order[c] = c
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(s.Classes[a].freedom(), s.Classes[b].freedom()) })
	for _, class := range order {
		for range s.Classes[class].Ranks {
			var ports []int
			for _, choice := range s.Classes[class].Choices {
				ports = append(ports, s.pick(class, choice, ports))
			}
			s.add(class, ports, 1)
			s.groupOf(class, ports).Ranks++
		}
	}
}

// freedom counts the ports that are cheapest for the class.
func (c *Class) freedom() int {
	ports := slices.Concat(c.Choices...)
	slices.Sort(ports)
	ports = slices.Compact(ports)
	cheapest := c.Cost[slices.MinFunc(ports, func(a, b int) int { return cmp.Compare(c.Cost[a], c.Cost[b]) })]
	return len(slices.DeleteFunc(ports, func(port int) bool { return Exceeds(c.Cost[port], cheapest) }))
}

func (s *search) pick(class int, choice, picked []int) int {
	c := &s.Classes[class]
	best, bestScore := -1, [4]float64{}
	for _, port := range choice {
		if slices.Contains(picked, port) {
			continue
		}
		card := s.Ports[port].Card
		onCard := 1.0
		for _, other := range picked {
			if s.Ports[other].Card == card {
				onCard++
			}
		}
		work := c.Cost[port] / float64(len(c.Choices))
		portTime := s.time[s.cableResource(port)] + work/s.Ports[port].CableSpeed
		score := [4]float64{c.Cost[port], max(s.time[card]+onCard*work/s.CardSpeeds[card], portTime), c.Distance[port], portTime}
		if best < 0 || before(score[:], bestScore[:]) {
			best, bestScore = port, score
		}
	}
	return best
}

// before compares scores part by part, ignoring rounding. No part is negative.
func before(a, b []float64) bool {
	for i := range a {
		if Exceeds(a[i], b[i]) {
			return false
		}
		if Exceeds(b[i], a[i]) {
			return true
		}
	}
	return false
}
