package placement

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// ucxRails is how many ports UCX stripes over unless it is told otherwise.
const ucxRails = 2

// DefaultUCXPorts returns those of a node's ports that UCX takes for a rank on these CPUs when it is left to itself.
func DefaultUCXPorts(node *topology.Node, cpus cpuset.Set, among []int) []int {
	return bestForUCX(node, node.Ports(), cpus, viewsOfCards(node)(cpus), among, ucxRails)
}

// bestForUCX returns up to count of the ports, as UCX prefers them: the fastest first, and the nearer of equals.
// UCX places a card of unknown locality on the first NUMA node.
func bestForUCX(node *topology.Node, ports []topology.PortRef, cpus cpuset.Set, views []view, among []int, count int) []int {
	distance := func(p int) topology.Distance {
		if known := views[ports[p].CardIndex].distance; known.Known() {
			return known
		}
		home := slices.IndexFunc(node.NUMA, func(numa topology.NUMANode) bool { return numa.CPUs.Intersects(cpus) })
		return node.Between(max(home, 0), 0)
	}
	ranked := slices.Clone(among)
	slices.SortStableFunc(ranked, func(p, q int) int {
		return cmp.Or(cmp.Compare(speedSeenByLibraries(ports[q]), speedSeenByLibraries(ports[p])), cmp.Compare(distance(p), distance(q)))
	})
	return ranked[:min(len(ranked), count)]
}

// unplanned returns the ports that the host's ranks would use without a plan.
func (h *hostProblem) unplanned() []assign.Group { return h.sameForEachClass(h.unplannedPorts) }

// unplannedPorts returns UCX's best two ports or, as a rank needs a port on each plane, its best on each.
func (h *hostProblem) unplannedPorts(ranks *class) (ports []int) {
	each := ucxRails
	if len(ranks.reach) > 1 {
		each = 1
	}
	for _, plane := range ranks.reach {
		ports = append(ports, bestForUCX(h.node, h.ports, h.shape.Bindings[ranks.ranks[0]].CPUs, ranks.views, plane, each)...)
	}
	return ports
}
