package libraryrules

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// host is a layout with what the rules look up again and again.
type host struct {
	*placement.Layout
	ports  []topology.PortRef
	usable []int
	// beside holds each port's local CPUs: all of them when its locality is unknown, as hwloc has it.
	beside []cpuset.Set
	// socketRank is each seat's position among the seats of its socket.
	socketRank []int
}

func newHost(layout *placement.Layout) *host {
	h := &host{Layout: layout, ports: layout.Node.Ports(), usable: layout.Usable()}
	for _, port := range h.ports {
		h.beside = append(h.beside, layout.Node.CPUsBeside(port.Card.Attachment))
	}
	seen := map[int]int{}
	for _, seat := range layout.Seats {
		socket := slices.IndexFunc(layout.Node.Sockets, seat.CPUs.Intersects)
		h.socketRank = append(h.socketRank, seen[socket])
		seen[socket]++
	}
	return h
}

// nearest returns the usable ports at the least distance.
func (h *host) nearest(distance func(port int) float64) []int {
	least := distance(slices.MinFunc(h.usable, func(p, q int) int { return cmp.Compare(distance(p), distance(q)) }))
	return slices.DeleteFunc(slices.Clone(h.usable), func(p int) bool { return distance(p) > least })
}

// openib opens every port at the least distance, and takes a failed lookup for distance 0.
func (h *host) openib(seat int) []int {
	node, home := h.Node, h.Node.NUMAOf(h.Seats[seat].CPUs)
	return h.nearest(func(p int) float64 {
		card := h.ports[p].Card.NUMA
		if !h.Seats[seat].Bound || node.Latency == nil || len(home) != 1 || len(card) != 1 {
			return 0
		}
		from, to := node.NUMAIndex(home[0]), node.NUMAIndex(card[0])
		return float64(max(node.Between(from, to), node.Between(to, from)))
	})
}

// ofi measures by the depth of the common ancestor, so all other sockets tie.
func (h *host) ofi(seat int) []int {
	binding := h.Seats[seat]
	if !binding.Bound {
		return inTurn(h.usable, seat)
	}
	return inTurn(h.nearest(func(p int) float64 {
		both := cpuset.Union(binding.CPUs, h.beside[p])
		covers := func(object cpuset.Set) bool { return object.Covers(both) }
		switch {
		case slices.ContainsFunc(h.Node.NUMA, func(numa topology.NUMANode) bool { return covers(numa.CPUs) }):
			return 0
		case slices.ContainsFunc(h.Node.Sockets, covers):
			return 1
		default:
			return 2
		}
	}), h.socketRank[seat])
}

// mpich takes as close the ports whose CPUs hold the binding or lie within it, and sorts them by name.
func (h *host) mpich(seat int) []int {
	cpus := h.Seats[seat].CPUs
	closest := h.nearest(func(p int) float64 {
		if h.beside[p].Covers(cpus) || cpus.Covers(h.beside[p]) {
			return 0
		}
		return 1
	})
	slices.SortStableFunc(closest, func(p, q int) int { return cmp.Compare(h.ports[p].Device, h.ports[q].Device) })
	return inTurn(closest, seat)
}

func (h *host) ucx(seat int) []int {
	return placement.DefaultUCXPorts(h.Node, h.Seats[seat].CPUs, h.usable)
}

func inTurn(ports []int, turn int) []int { return []int{ports[turn%len(ports)]} }
