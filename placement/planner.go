// Package placement is the planner: it gives each rank of a job its network
// ports and says why. It does no I/O, and the same input gives the same plan.
//
// A job is planned in five steps:
//  1. Its ranks are mapped to hosts and CPUs, and given their GPUs (package mapping, devicemap.go, gpu.go).
//  2. Ports that cannot carry it are left out (usable.go).
//  3. It takes one network, and the fabric or planes that all its hosts are on (network.go, planes.go).
//  4. A few candidates are scored, and the best gives each rank its ports (objective.go).
//  5. Each rank gets a home among its ports, and each port a verdict (home.go, layout.go).
//
// Hosts that share a topology and have like ranks share a Layout, which has a Seat for each local rank.
package placement

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Solve plans a job. nodes[i] is the hardware of job.Hosts[i], with site rules
// and drains applied. Like hosts should share one *Node, which is then solved once.
func Solve(ctx context.Context, job Job, nodes []*topology.Node) (*Plan, error) {
	if len(nodes) != len(job.Hosts) || slices.Contains(nodes, nil) {
		return nil, fault.Invalid.Errorf("%d hosts came with %d nodes; give one node for each host", len(job.Hosts), len(nodes))
	}
	if job.Mapping.MapBy.Object == mapping.GPU {
		job.GPUsPerRank = max(job.GPUsPerRank, 1)
	}
	options, err := job.withDefaults()
	if err != nil {
		return nil, err
	}
	job.Options = options
	if job.GPUsPerRank > 0 {
		if nodes, err = withGivenGPUs(job.Hosts, nodes); err != nil {
			return nil, err
		}
	}
	mapped, err := mapJob(ctx, job, nodes)
	if err != nil {
		return nil, err
	}
	return solve(ctx, mapped, options, HostPart{OwnCores: mapped.Spec.BindTo.Object == mapping.GPU})
}

// SolveMapped plans ranks that are already placed, such as by a scheduler.
func SolveMapped(ctx context.Context, mapped *mapping.Result, options Options) (*Plan, error) {
	return solve(ctx, mapped, options, HostPart{})
}

// jobPlanner is a plan in the making.
type jobPlanner struct {
	*Plan
	hostGroups []*hostGroup
	// hostsChooseAlone is set when the job has other hosts than these, of which nothing is known.
	hostsChooseAlone bool
}

// solve plans a mapped job. Of part, only OwnCores is set unless the job is one host's part of a larger one.
func solve(ctx context.Context, mapped *mapping.Result, options Options, part HostPart) (*Plan, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	hostGroups, groupOfShape := groupHosts(mapped, options)
	if err := checkPortsKnown(hostGroups, options); err != nil {
		return nil, err
	}
	j := &jobPlanner{&Plan{Mapping: mapped.Spec, Options: options, Hosts: mapped.Hosts}, hostGroups, part.OtherHosts}
	j.Mapping.Rankfile = nil
	if err := j.chooseFabrics(); err != nil {
		return nil, err
	}
	fastest := 1.0
	for _, hg := range hostGroups {
		fastest = max(fastest, hg.speeds.fastest)
		hg.addLoad(part.Load)
	}
	hosts := make([]*hostProblem, len(mapped.Shapes))
	for i, shape := range mapped.Shapes {
		hg, gpus := groupOfShape[i], part.GPUs
		if gpus == nil {
			if gpus, err = assignGPUs(ctx, hg, shape.Bindings, options.GPUsPerRank, sharesGPUs(mapped.Spec)); err != nil {
				return nil, err
			}
		}
		if gpus != nil && part.OwnCores {
			shape = withOwnCores(shape, gpus)
		}
		if hosts[i] = newHostProblem(hg, shape, gpus, options); !hg.speeds.known {
			hosts[i].scale = fastest
		}
	}
	if err := j.layOut(ctx, hosts, part.Incomplete); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(hostGroups, func(hg *hostGroup) bool { return hg.node.RemoteFactor != 0 }) {
		j.Options.RemoteFactor = options.predictedFactor()
	}
	return j.Plan, nil
}

// layOut gives the ranks of every host their ports.
func (j *jobPlanner) layOut(ctx context.Context, hosts []*hostProblem, incomplete bool) (err error) {
	var groupsOf func(*hostProblem) []assign.Group
	switch open := j.Options.PortsPerRank == 0; {
	case j.Network == "":
		groupsOf = func(h *hostProblem) []assign.Group { return h.sameForEachClass(func(*class) []int { return nil }) }
	case open && slices.ContainsFunc(j.hostGroups, j.needsEveryPort):
		groupsOf = func(h *hostProblem) []assign.Group {
			return h.sameForEachClass(func(*class) []int { return h.usable() })
		}
	case open && incomplete && j.LibraryLimit() > 1:
		groupsOf = func(h *hostProblem) []assign.Group { return h.sameForEachClass(h.portsWithoutNeighbours) }
	default:
		solved, err := j.choosePorts(ctx, hosts)
		if err != nil {
			return err
		}
		groupsOf = func(h *hostProblem) []assign.Group { return solved[h] }
	}
	j.Layouts = make([]Layout, len(hosts))
	for i, h := range hosts {
		if j.Layouts[i], err = h.layout(ctx, groupsOf(h)); err != nil {
			return err
		}
		for _, seat := range j.Layouts[i].Seats {
			j.PortsPerRank = max(j.PortsPerRank, len(seat.Ports))
		}
	}
	return nil
}

// needsEveryPort reports whether ranks with different ports might not reach each other, so that the
// library must keep its choice: RoCE ports refuse each other, or the ranks have planes that look alike.
func (j *jobPlanner) needsEveryPort(hg *hostGroup) bool {
	return j.LookAlike(hg.node, hg.usable(), hg.usable()) || len(j.Refusing(&Layout{Node: hg.node, Unusable: hg.unusable})) > 0
}
