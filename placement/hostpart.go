package placement

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// HostPart is one host's part of a job that a launcher has started, as far as a rank there can tell.
type HostPart struct {
	Host string
	Node *topology.Node
	// Bindings holds the CPUs of each local rank.
	Bindings []cpuset.Set
	// GPUs holds each rank's positions in Node.GPUs, if a scheduler has given them out.
	GPUs [][]int
	// OwnCores is set when all ranks have the same CPUs, and the plan is to divide those among them, each beside its GPUs.
	OwnCores bool
	// Incomplete is set when the host has further ranks whose bindings are unknown. The ranks
	// then get ports that are safe wherever those run, and only their homes go by Load.
	Incomplete bool
	// OtherHosts is set when the job may have ranks on other hosts. Each of those chooses alone, so no plane is dropped.
	OtherHosts bool
	// Load holds, by port name, the traffic of ranks that are not in Bindings. A rank with two ports puts half on each.
	Load map[string]float64
}

// SolveHost plans one host's part of a job. The plan has that one host, whose ranks are numbered from 0.
func SolveHost(ctx context.Context, part HostPart, options Options) (*Plan, error) {
	lacksGPU := func(gpus []int) bool {
		return len(gpus) == 0 || slices.Min(gpus) < 0 || slices.Max(gpus) >= len(part.Node.GPUs)
	}
	switch {
	case len(part.Bindings) == 0 || slices.ContainsFunc(part.Bindings, func(cpus cpuset.Set) bool { return !cpus.Intersects(part.Node.CPUs()) }):
		return nil, fault.Invalid.Errorf("%s has no ranks, or one on none of its CPUs; give each rank its CPUs", part.Host)
	case part.GPUs != nil && (len(part.GPUs) != len(part.Bindings) || slices.ContainsFunc(part.GPUs, lacksGPU)):
		return nil, fault.Invalid.Errorf("a rank on %s has no GPU, or one that the host lacks; give each rank its GPUs, or none any", part.Host)
	}
	allowed := cpuset.Union(append(slices.Clip(part.Bindings), mapping.Visible(part.Node, cpuset.Set{}))...)
	ranks := len(part.Bindings)
	mapped := &mapping.Result{
		Spec:   mapping.Spec{Ranks: ranks},
		Shapes: []mapping.Shape{mapping.ShapeOf(part.Node, allowed, part.Bindings)},
		Hosts:  []mapping.Placement{{Host: part.Host, Ranks: mapping.Ranks{{Count: ranks, Stride: 1}}}},
	}
	if part.OwnCores {
		mapped.Shapes[0].CPUs = part.Bindings[0]
	}
	return solve(ctx, mapped, options, part)
}

// portsWithoutNeighbours returns the ports of ranks that do not know where the host's other ranks run: all that the policy
// allows on their socket. But if UCX would send the ranks of some socket to another, as with one card on each socket, every
// rank gets just UCX's own ports. Any other choice is slower than UCX for some placing of the unknown ranks.
func (h *hostProblem) portsWithoutNeighbours(ranks *class) (ports []int) {
	for _, plane := range ranks.reach {
		ports = append(ports, h.allowed(ranks, plane)...)
	}
	viewsFrom := viewsOfCards(h.node)
	leavesSocket := func(socket cpuset.Set) bool {
		views := viewsFrom(socket)
		return socket.Intersects(h.shape.CPUs) && slices.ContainsFunc(ranks.reach, func(plane []int) bool {
			return slices.ContainsFunc(bestForUCX(h.node, h.ports, socket, views, plane, ucxRails), func(p int) bool { return !views[h.ports[p].CardIndex].onSocket() })
		})
	}
	if h.options.Policy == Auto && slices.ContainsFunc(h.node.Sockets, leavesSocket) {
		return h.unplannedPorts(ranks)
	}
	return ports
}
