package mapping

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Divide gives each rank cores of its own, by dividing each socket among the ranks that want to be on it.
// beside[i] holds the CPUs beside rank i's devices, or none if their place is unknown. It returns nil
// for more ranks than cores.
//
// All the shape's CPUs are divided at once if a rank would otherwise get none or, in a job that has only
// part of the host, under half of an even share: a scheduler may hand out CPUs with no regard to the GPUs.
func (s Shape) Divide(beside []cpuset.Set) []Binding {
	v := viewOf(s.Node, s.CPUs)
	v.targets = beside
	if len(beside) > len(v.all(Core)) {
		return nil
	}
	shares := make([]cpuset.Set, len(beside))
	for _, socket := range s.Node.Sockets {
		for rank, cpus := range v.divide(socket, socket.Intersects) {
			shares[rank] = cpuset.Union(shares[rank], cpus)
		}
	}
	if least := smallest(shares); least == 0 || !s.CPUs.Covers(s.Node.CPUs()) && 2*least*len(shares) < s.CPUs.Len() {
		shares = v.divide(s.CPUs, func(cpuset.Set) bool { return true })
	}
	return lists.Map(shares, func(cpus cpuset.Set) Binding { return Binding{CPUs: cpus, Bound: true} })
}

// divide returns each rank's share of the pool, which is empty unless its target takes part.
// It deals whole caches or NUMA nodes if that leaves every rank 3/4 of an even share, and else cores.
func (v *view) divide(pool cpuset.Set, takesPart func(target cpuset.Set) bool) []cpuset.Set {
	pool = pool.Intersect(v.cpus)
	var ranks []int
	for rank, target := range v.targets {
		if takesPart(target) {
			ranks = append(ranks, rank)
		}
	}
	shares := make([]cpuset.Set, len(v.targets))
	if len(ranks) == 0 {
		return shares
	}
	// Ranks choose in the order of their devices' cores, so that each finds free cores next to its own.
	coreOf := ownersOf(v.node.Cores)
	place := func(cpus cpuset.Set) int { return coreOf.first(cpus.Intersect(pool)) }
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(place(v.targets[a]), place(v.targets[b])) })
	var dealt []cpuset.Set
	for _, grain := range []Object{L3Cache, NUMA, Core} {
		dealt = v.deal(viewOf(v.node, pool).all(grain), ranks)
		if cpuset.Union(dealt...).Equal(pool) && 4*smallest(dealt)*len(ranks) >= 3*pool.Len() {
			break
		}
	}
	for i, rank := range ranks {
		shares[rank] = dealt[i]
	}
	return shares
}

// deal hands all the blocks to the ranks, evenly and nearest first. Ranks beside
// the same CPUs choose as one, and then cut what they got into pieces in order.
func (v *view) deal(blocks []cpuset.Set, ranks []int) []cpuset.Set {
	var alike lists.Groups[string, int]
	for i, rank := range ranks {
		alike.Add(v.targets[rank].String(), i)
	}
	due := func(i int) int { return (i+1)*len(blocks)/len(ranks) - i*len(blocks)/len(ranks) }
	var groups [][]int
	var wishes [][]choice
	var widths []int
	for _, group := range alike.All() {
		width := 0
		for _, i := range group {
			width += due(i)
		}
		groups, wishes, widths = append(groups, group), append(wishes, v.choicesFor(v.targets[ranks[group[0]]], blocks)), append(widths, width)
	}
	dealt := make([]cpuset.Set, len(ranks))
	for g, cpus := range reserve(blocks, wishes, widths) {
		left := touching(blocks, cpus)
		for _, i := range groups[g] {
			dealt[i], left = cpuset.Union(left[:due(i)]...), left[due(i):]
		}
	}
	return dealt
}

func smallest(sets []cpuset.Set) int {
	return slices.MinFunc(sets, func(a, b cpuset.Set) int { return a.Len() - b.Len() }).Len()
}
