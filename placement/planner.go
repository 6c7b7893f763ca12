// Package placement is the planner: it gives each rank of a job its network
// ports and says why. It does no I/O, and the same input gives the same plan.
package placement

import (
	"context"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Solve plans a job. nodes[i] is the hardware of job.Hosts[i], with site rules
// and drains applied. Like hosts should share one *Node, which is then solved once.
func Solve(ctx context.Context, job Job, nodes []*topology.Node) (*Plan, error) {
	if len(nodes) != len(job.Hosts) {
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
	mapped, err := mapRanks(ctx, job, nodes)
	if err != nil {
		return nil, err
	}
	return SolveMapped(ctx, mapped, options)
}

// SolveMapped plans ranks that are already placed, such as by a scheduler.
func SolveMapped(ctx context.Context, mapped *mapping.Result, options Options) (*Plan, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	plan := &Plan{Mapping: mapped.Spec, Options: options, Hosts: mapped.Hosts}
	plan.Mapping.Rankfile = nil

	kinds, kindOfShape := kindsOf(mapped, options)
	if err := checkPortsKnown(kinds, options); err != nil {
		return nil, err
	}
	if err := plan.joinFabric(kinds); err != nil {
		return nil, err
	}
	if options.RemoteFactor == 0 {
		plan.Options.RemoteFactor = remoteFactorOf(kinds)
	}
	hosts := make([]*host, len(mapped.Shapes))
	for i, shape := range mapped.Shapes {
		kind := kindOfShape[i]
		gpus, err := seatGPUs(ctx, kind, shape.Bindings, options.GPUsPerRank, sharesGPUs(mapped.Spec))
		if err != nil {
			return nil, err
		}
		hosts[i] = newHost(kind, shape, gpus, plan.Options)
	}
	trials, err := plan.choose(ctx, hosts)
	if err != nil {
		return nil, err
	}
	for i, host := range hosts {
		plan.Layouts = append(plan.Layouts, host.layout(trials[i]))
	}
	return plan, nil
}
