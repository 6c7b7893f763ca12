package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// choices returns the assign.Class.Choices of each class. Two ranks use only as many ports between them
// as the one with fewer has, so unless the job asks for a number, all get as many as that one can have.
func (h *hostProblem) choices(c candidate) [][][]int {
	choices, fewest := make([][][]int, len(h.classes)), c.ports
	for i := range h.classes {
		choices[i] = h.choicesOf(&h.classes[i], c)
		fewest = min(fewest, len(choices[i]))
	}
	if fewest < c.ports && h.options.PortsPerRank == 0 {
		c.ports = fewest
		return h.choices(c)
	}
	return choices
}

// choicesOf lists, for each port that a rank of the class gets, the ports that it may be.
func (h *hostProblem) choicesOf(ranks *class, c candidate) [][]int {
	offers := make([][][]int, len(ranks.reach))
	for plane, reach := range ranks.reach {
		allowed := reach
		if !c.offSocket {
			allowed = h.allowed(ranks, reach)
		}
		offers[plane] = slices.Repeat([][]int{allowed}, len(allowed))
		if h.options.Policy == Auto && h.options.PortsPerRank > 0 {
			// The job may ask for more ports than the socket has, and Auto may leave it.
			offers[plane] = append(offers[plane], slices.Repeat([][]int{reach}, len(reach)-len(allowed))...)
		}
	}
	var choices [][]int
	for plane, count := range dealOverPlanes(c.ports, offers) {
		choices = append(choices, offers[plane][:count]...)
	}
	return choices
}

// dealOverPlanes says how many of a rank's ports are on each plane: one, and
// the rest in proportion to what the planes offer, as far as they go.
func dealOverPlanes(ports int, offers [][][]int) []int {
	counts := slices.Repeat([]int{1}, len(offers))
	for range ports - len(offers) {
		best := 0
		for plane := range offers {
			if len(offers[plane])*counts[best] > len(offers[best])*counts[plane] {
				best = plane
			}
		}
		counts[best] = min(counts[best]+1, len(offers[best]))
	}
	return counts
}

// allowed returns those of the ports that the policy lets the class use without leaving its socket.
func (h *hostProblem) allowed(ranks *class, ports []int) []int {
	if h.options.Policy == Nearest {
		return least(ports, func(p int) float64 { return float64(ranks.views[h.ports[p].CardIndex].planned) })
	}
	return prefer(ports, func(p int) bool { return h.onSocket(ranks, p) })
}

func (h *hostProblem) onSocket(ranks *class, p int) bool {
	return ranks.views[h.ports[p].CardIndex].onSocket()
}

// prefer returns the items that are wanted, or all if none is.
func prefer[T any](items []T, wanted func(T) bool) []T {
	if !slices.ContainsFunc(items, wanted) {
		return items
	}
	return lists.Where(items, wanted)
}

// least returns the ports with the least value, which must not be negative.
func least(ports []int, value func(port int) float64) []int {
	var best []int
	for _, p := range ports {
		switch {
		case best == nil || assign.Exceeds(value(best[0]), value(p)):
			best = []int{p}
		case !assign.Exceeds(value(p), value(best[0])):
			best = append(best, p)
		}
	}
	return best
}
