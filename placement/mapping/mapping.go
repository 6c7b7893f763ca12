// Package mapping places ranks on hosts and CPUs by the rules of Open MPI 4.1.
//
// Map works in three steps: it counts each host's ranks, numbers them, and
// binds them once for each distinct kind of host and count.
package mapping

import (
	"context"
	"errors"
	"fmt"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Host is a host as a job asks for it.
type Host struct {
	Name string
	// Slots is how many ranks the host takes before the next is used. Zero means one per core.
	Slots int
	// MaxSlots is the most ranks that it takes when oversubscribed. Zero means no limit.
	MaxSlots int
	// CPUs limits the job to these CPUs, such as a scheduler's allocation. Empty means no limit.
	CPUs cpuset.Set
	// GPUs limits the job to these GPUs. The planner applies it, before it calls Map.
	GPUs GivenGPUs
}

// Targets returns the CPUs beside each of a node's rails or GPUs, in the order
// in which ranks take them. The sets may repeat, overlap or be empty.
type Targets func(*topology.Node) []cpuset.Set

// Map places the job's ranks. nodes[i] is the hardware of hosts[i]; hosts that
// share a *Node and get the same ranks are solved once. targets may be nil
// unless the job maps by rail or GPU.
func Map(ctx context.Context, spec Spec, hosts []Host, nodes []*topology.Node, targets Targets) (*Result, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	shares, err := startShares(ctx, spec, hosts, nodes, targets)
	if err != nil {
		return nil, err
	}
	if len(spec.Rankfile) > 0 {
		return mapPins(ctx, spec, shares)
	}
	ranks, err := countRanks(ctx, spec, shares)
	if err != nil {
		return nil, err
	}
	filled := spec.withDefaults(ranks)
	shares = occupied(shares)
	result := &Result{Spec: filled, Hosts: numberRanks(filled.MapBy, shares)}

	// A binding that nobody asked for gives way when the ranks do not fit.
	optional := spec.BindTo.Object == Default && spec.MapBy.CoresPerRank == 0
	if optional && oversubscribed(shares) {
		result.Spec.BindTo.Object = None
	}
	err = result.bind(ctx, shares)
	if optional && errors.Is(err, errOverload) {
		result.Spec.BindTo.Object = None
		err = result.bind(ctx, shares)
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// bind gives each of r.Hosts its shape. shares is in the same order.
func (r *Result) bind(ctx context.Context, shares []hostShare) error {
	type shapeKey struct {
		view  *view
		ranks int
	}
	shapes := map[shapeKey]int{}
	var unlike []hostShare
	ranks := 0
	for i, s := range shares {
		key := shapeKey{s.view, s.ranks}
		if _, seen := shapes[key]; !seen {
			shapes[key], unlike, ranks = len(unlike), append(unlike, s), ranks+s.ranks
		}
		r.Hosts[i].Shape = shapes[key]
	}
	if ranks > maxUnlikeRanks {
		return tooManyUnlike("ranks", maxUnlikeRanks)
	}
	r.Shapes = nil
	for _, s := range unlike {
		bindings, err := s.view.bind(ctx, r.Spec, s.ranks)
		if err != nil {
			return fmt.Errorf("host %s: %w", s.host.Name, err)
		}
		r.Shapes = append(r.Shapes, s.view.shape(bindings))
	}
	return nil
}
