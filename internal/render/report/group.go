package report

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// HostGroup is the hosts of a plan that share a layout.
type HostGroup struct {
	Layout *placement.Layout
	Hosts  []mapping.Placement
}

// HostGroups returns a group for each of a plan's layouts, in their order.
func HostGroups(plan *placement.Plan) []HostGroup {
	groups := make([]HostGroup, len(plan.Layouts))
	for i := range groups {
		groups[i].Layout = &plan.Layouts[i]
	}
	for _, host := range plan.Hosts {
		groups[host.Shape].Hosts = append(groups[host.Shape].Hosts, host)
	}
	return groups
}

// hostNames returns the names of the group's hosts.
func (g HostGroup) hostNames() []string {
	return lists.Map(g.Hosts, func(host mapping.Placement) string { return host.Host })
}

// gpuIndexes returns the numbers that the vendor's runtime has for a seat's GPUs, and never nil.
func gpuIndexes(layout *placement.Layout, seat *placement.Seat) []int {
	return lists.Map(seat.GPUs, func(gpu int) int { return layout.Node.GPUs[gpu].Index })
}

// RankGroup is the ranks of one host that have the same NUMA nodes, ports, GPUs and distance.
type RankGroup struct {
	// Seat is the first rank's.
	Seat *placement.Seat
	// Ranks are in rising order, and CPUs holds all of theirs.
	Ranks []int
	CPUs  cpuset.Set
	NUMA  []int
	// OffSocket says of each of the seat's ports whether it is known to be on another socket.
	OffSocket []bool
}

// RankGroups folds the ranks of the group's first host.
func (g HostGroup) RankGroups() []RankGroup {
	if len(g.Hosts) == 0 {
		return nil
	}
	var groups []RankGroup
	node := g.Layout.Node
	ports := node.Ports()
	for local, rank := range g.Hosts[0].Ranks.All() {
		seat := &g.Layout.Seats[local]
		own := RankGroup{Seat: seat, NUMA: node.NUMAOf(seat.CPUs), OffSocket: make([]bool, len(seat.Ports))}
		for i, p := range seat.Ports {
			own.OffSocket[i] = ports[p].Card.LocalityKnown() && !placement.OnSocket(node, seat.CPUs, ports[p].Card)
		}
		position := slices.IndexFunc(groups, own.sameAs)
		if position < 0 {
			position, groups = len(groups), append(groups, own)
		}
		like := &groups[position]
		if like.Ranks = append(like.Ranks, rank); !like.CPUs.Covers(seat.CPUs) {
			like.CPUs = cpuset.Union(like.CPUs, seat.CPUs)
		}
	}
	return groups
}

func (r *RankGroup) sameAs(other RankGroup) bool {
	a, b := r.Seat, other.Seat
	return slices.Equal(a.Ports, b.Ports) && slices.Equal(r.NUMA, other.NUMA) && slices.Equal(a.GPUs, b.GPUs) &&
		a.Distance() == b.Distance() && a.Bound == b.Bound && slices.Equal(r.OffSocket, other.OffSocket)
}
