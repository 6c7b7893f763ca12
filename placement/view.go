package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// View is how a device looks from a rank's CPUs.
type View struct {
	// Distance is the mean over the CPUs. It is unknown when the device's locality is.
	Distance topology.Distance
	// Planned is Distance, or the node's largest distance in place of an unknown one.
	Planned topology.Distance
	// OffSocket is the fraction of the CPUs that are on none of the device's sockets.
	OffSocket float64
}

// OnSocket reports whether the device is on a socket that the rank is bound to.
func (v View) OnSocket() bool { return v.OffSocket < 1 }

// Surveyor measures from sets of CPUs to some devices of one node.
type Surveyor struct {
	homes   []cpuset.Set
	largest topology.Distance
	devices []surveyed
}

type surveyed struct {
	// distances has an entry for each NUMA node.
	distances  []topology.Distance
	socketCPUs cpuset.Set
}

// SurveyCards returns a Surveyor of the node's cards.
func SurveyCards(node *topology.Node) *Surveyor {
	cards := make([]topology.Attachment, len(node.Cards))
	for c, card := range node.Cards {
		cards[c] = card.Attachment
	}
	return surveyDevices(node, cards)
}

func surveyDevices(node *topology.Node, devices []topology.Attachment) *Surveyor {
	s := &Surveyor{homes: node.Homes(), largest: node.LargestDistance()}
	for _, device := range devices {
		var d surveyed
		for from := range node.NUMA {
			d.distances = append(d.distances, node.DistanceTo(from, device))
		}
		for _, socket := range node.SocketsOf(device) {
			d.socketCPUs = cpuset.Union(d.socketCPUs, node.Sockets[socket])
		}
		s.devices = append(s.devices, d)
	}
	return s
}

// OnSocket reports whether a card is on a socket that has some of those CPUs.
func OnSocket(node *topology.Node, cpus cpuset.Set, card *topology.Card) bool {
	return slices.ContainsFunc(node.SocketsOf(card.Attachment), func(socket int) bool { return node.Sockets[socket].Intersects(cpus) })
}

// From returns the view of each device from those CPUs.
func (s *Surveyor) From(cpus cpuset.Set) []View {
	views := make([]View, len(s.devices))
	housed := 0
	for from, home := range s.homes {
		if count := home.Overlap(cpus); count > 0 {
			housed += count
			for d := range views {
				views[d].Distance += topology.Distance(count) * s.devices[d].distances[from]
			}
		}
	}
	size := float64(max(cpus.Len(), 1))
	for d := range views {
		sum := views[d].Distance
		views[d] = View{Planned: s.largest, OffSocket: 1 - float64(s.devices[d].socketCPUs.Overlap(cpus))/size}
		if sum.Known() {
			views[d].Distance = sum / topology.Distance(housed)
			views[d].Planned = views[d].Distance
		}
	}
	return views
}

// class is the ranks of a host that see every card alike, and so can trade places.
type class struct {
	// views has an entry for each card.
	views []View
	// reach holds, for each plane, the ports that the ranks may have: all usable ones, or those nearest their GPUs.
	reach [][]int
	// ranks holds local ranks, in order.
	ranks []int
}

// classify sorts a host's ranks into classes, in order of their first rank.
func classify(hg *hostGroup, bindings []mapping.Binding, gpus [][]int) []class {
	surveyor := SurveyCards(hg.node)
	var classes []class
	for local, binding := range bindings {
		c := class{views: surveyor.From(binding.CPUs), reach: hg.planes}
		if gpus != nil {
			c.reach = nil
			for _, plane := range hg.planes {
				c.reach = append(c.reach, hg.nearestToGPUs(gpus[local], plane))
			}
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
