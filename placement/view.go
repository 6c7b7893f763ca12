package placement

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// view is how a device looks from a rank's CPUs.
type view struct {
	// distance is the mean over the CPUs. It is unknown when the device's locality is.
	distance topology.Distance
	// planned is distance, or the node's largest in place of an unknown one.
	planned topology.Distance
	// offSocket is the fraction of the CPUs that are on none of the device's sockets.
	offSocket float64
}

func (v view) onSocket() bool { return v.offSocket < 1 }

// OnSocket reports whether a card is on a socket that has some of those CPUs.
func OnSocket(node *topology.Node, cpus cpuset.Set, card *topology.Card) bool {
	return slices.ContainsFunc(node.SocketsOf(card.Attachment), func(socket int) bool { return node.Sockets[socket].Intersects(cpus) })
}

// viewsOf returns a function that gives the view of each device from some CPUs.
func viewsOf(node *topology.Node, devices []topology.Attachment) func(cpuset.Set) []view {
	homes, largest := node.Homes(), node.LargestDistance()
	distances, socketCPUs := make([][]topology.Distance, len(devices)), make([]cpuset.Set, len(devices))
	for d, device := range devices {
		for from := range node.NUMA {
			distances[d] = append(distances[d], node.DistanceTo(from, device))
		}
		for _, socket := range node.SocketsOf(device) {
			socketCPUs[d] = cpuset.Union(socketCPUs[d], node.Sockets[socket])
		}
	}
	return func(cpus cpuset.Set) []view {
		views, housed := make([]view, len(devices)), 0
		for from, home := range homes {
			if count := home.Overlap(cpus); count > 0 {
				housed += count
				for d := range views {
					views[d].distance += topology.Distance(count) * distances[d][from]
				}
			}
		}
		for d := range views {
			mean := views[d].distance / topology.Distance(max(housed, 1))
			views[d] = view{mean, cmp.Or(mean, largest), 1 - float64(socketCPUs[d].Overlap(cpus))/float64(max(cpus.Len(), 1))}
		}
		return views
	}
}

func viewsOfCards(node *topology.Node) func(cpuset.Set) []view {
	return viewsOf(node, lists.Map(node.Cards, func(card topology.Card) topology.Attachment { return card.Attachment }))
}

// class is the ranks of a host that see every card alike, and so can trade places.
type class struct {
	// views has an entry for each card.
	views []view
	// reach holds, for each plane, the ports that the ranks may have: all usable ones, or those nearest their GPUs.
	reach [][]int
	// ranks holds local ranks, in order.
	ranks []int
}

// classify sorts a host's ranks into classes, in order of their first rank.
func classify(hg *hostGroup, bindings []mapping.Binding, gpus [][]int) []class {
	viewsFrom := viewsOfCards(hg.node)
	var classes []class
	for local, binding := range bindings {
		c := class{views: viewsFrom(binding.CPUs), reach: hg.planes}
		if gpus != nil {
			c.reach = lists.Map(hg.planes, func(plane []int) []int { return hg.nearestToGPUs(gpus[local], plane) })
		}
		position := slices.IndexFunc(classes, func(other class) bool {
			return slices.Equal(c.views, other.views) && slices.EqualFunc(c.reach, other.reach, slices.Equal)
		})
		if position < 0 {
			position, classes = len(classes), append(classes, c)
		}
		classes[position].ranks = append(classes[position].ranks, local)
	}
	return classes
}
