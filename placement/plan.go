package placement

import (
	"iter"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Plan gives each rank its host, CPUs and ports, with the reasons. It is
// compact, as like hosts share a Layout, and holds all that explaining it needs.
type Plan struct {
	// ID and Owner are set by whoever stores the plan. Owner is empty without a server.
	// A plan with an Owner and no ID is one that the server could not store.
	ID    string
	Owner string
	// Mapping and Options are the job's, with defaults filled in and without the rankfile.
	Mapping mapping.Spec
	Options Options
	// Network is empty for a one-host job that has no usable port.
	Network topology.Network
	// Fabrics holds the job's fabric, or its isolated planes.
	Fabrics []topology.Fabric
	// PortsPerRank is the most that a rank has. It has fewer where its host or the policy allows no more.
	PortsPerRank int
	// Hosts holds the hosts that got ranks. Shape is a position in Layouts.
	Hosts   []mapping.Placement
	Layouts []Layout
	// Oldest is the host whose port states are the least recent, and Stale lists
	// those that have stopped reporting. Whoever supplied the nodes sets both.
	Oldest Observation
	Stale  []string
	// Labels holds the hosts that share a layout, but were drained for other reasons or
	// changed by other rules than its Node says. Whoever supplied the nodes sets it.
	Labels []HostLabels

	// surveyed returns the FabricMap, if that is kept. Copies of the plan share it.
	surveyed func() *fabric.Map
}

// HostLabels is the labels of each port of one host.
type HostLabels struct {
	Host  string
	Ports []topology.PortLabels
}

// Observation says when a host's port states were read. At is zero when unknown.
type Observation struct {
	Host string
	At   time.Time
}

// Layout is the plan of a host, which all like hosts share.
type Layout struct {
	Node *topology.Node
	// CPUs holds all that the job may use on such a host.
	CPUs cpuset.Set
	// Unusable holds, for each of Node.Ports, why the job cannot use it, or "".
	Unusable []Cause
	// Seats are in order of local rank.
	Seats      []Seat
	Prediction Prediction
}

// Seat is what one local rank gets: its CPUs, ports and GPUs. Like hosts share their seats.
type Seat struct {
	mapping.Binding
	// Ports holds positions in Node.Ports, nearest first.
	Ports []int
	// Home is a position in Ports: the port for a library that drives only one.
	// All homes are on one plane, and balanced as if each rank had no other port.
	Home int
	// Preferred is a position in Ports: the port for the small messages of a library that stripes
	// large ones. It is the home, except on several planes, where it is balanced over all of them.
	Preferred int
	// GPUs holds positions in Node.GPUs.
	GPUs []int
	// Verdicts holds the planner's word on each of Node.Ports. Like seats share the slice.
	Verdicts []Verdict
}

// Distance returns the distance to the seat's first port.
func (s *Seat) Distance() topology.Distance {
	if len(s.Ports) == 0 {
		return topology.UnknownDistance
	}
	return s.Verdicts[s.Ports[0]].Distance
}

// PortNames returns the names of the seat's ports, nearest first, and never nil.
func (l *Layout) PortNames(seat *Seat) []string {
	ports := l.Node.Ports()
	return lists.Map(seat.Ports, func(p int) string { return ports[p].Name() })
}

// HomeName returns the name of the seat's home port, or "" if it has no port.
func (l *Layout) HomeName(seat *Seat) string {
	if len(seat.Ports) == 0 {
		return ""
	}
	return l.Node.Ports()[seat.Ports[seat.Home]].Name()
}

// Usable returns the positions in Node.Ports that the job may use.
func (l *Layout) Usable() []int { return withCause(l.Unusable, "") }

// Loads counts the ranks on each of Node.Ports.
func (l *Layout) Loads() []int {
	loads := make([]int, len(l.Node.Ports()))
	for _, seat := range l.Seats {
		for _, p := range seat.Ports {
			loads[p]++
		}
	}
	return loads
}

// Rank is one rank's view of a plan.
type Rank struct {
	Number int
	Host   string
	// Local is the rank's position on its host, and so in Layout.Seats.
	Local  int
	Layout *Layout
	*Seat
}

// Size returns the number of ranks.
func (p *Plan) Size() int { return p.Mapping.Ranks }

// Ranks yields every rank in order.
func (p *Plan) Ranks() iter.Seq[Rank] {
	return func(yield func(Rank) bool) {
		hostOf, nextLocal := make([]int32, p.Size()), make([]int, len(p.Hosts))
		for h, host := range p.Hosts {
			for _, number := range host.Ranks.All() {
				hostOf[number] = int32(h)
			}
		}
		for number, h := range hostOf {
			if !yield(p.rankAt(&p.Hosts[h], nextLocal[h], number)) {
				return
			}
			nextLocal[h]++
		}
	}
}

// Rank looks up one rank.
func (p *Plan) Rank(number int) (Rank, error) {
	for _, host := range p.Hosts {
		for local, candidate := range host.Ranks.All() {
			if candidate == number {
				return p.rankAt(&host, local, number), nil
			}
		}
	}
	return Rank{}, fault.NotFound.Errorf("the job has no rank %d; name one from 0 to %d", number, p.Size()-1)
}

func (p *Plan) rankAt(host *mapping.Placement, local, number int) Rank {
	layout := &p.Layouts[host.Shape]
	return Rank{Number: number, Host: host.Host, Local: local, Layout: layout, Seat: &layout.Seats[local]}
}
