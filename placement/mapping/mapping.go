// Package mapping places ranks on hosts and CPUs by the rules of Open MPI 4.1.
//
// Map works in three steps: it counts each host's ranks, numbers them, and
// binds them once for all the hosts that have the same hardware and count.
package mapping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	ranks, err := countRanks(spec, shares)
	if err != nil {
		return nil, err
	}
	shares = occupied(shares)
	numberRanks(spec.MapBy, shares)

	// A binding that nobody asked for gives way when the ranks do not fit.
	optional := spec.BindTo.Object == Default && spec.MapBy.CoresPerRank == 0
	spec = spec.withDefaults(ranks)
	if !optional || !oversubscribed(shares) {
		if result, err := bindHosts(ctx, spec, shares); !optional || !errors.Is(err, errOverload) {
			return result, err
		}
	}
	spec.BindTo.Object = None
	return bindHosts(ctx, spec, shares)
}

// numberRanks numbers the ranks host by host or, when mapping by node, one on each host in turn.
func numberRanks(by MapBy, shares []*hostShare) {
	next := 0
	if by.Object != Node || by.PerObject > 0 {
		for _, s := range shares {
			s.numbers = Ranks{{First: next, Count: s.ranks, Stride: 1}}
			next += s.ranks
		}
		return
	}
	for waiting, turn := slices.Clone(shares), 1; len(waiting) > 0; turn++ {
		for _, s := range waiting {
			s.numbers = s.numbers.Append(next)
			next++
		}
		waiting = slices.DeleteFunc(waiting, func(s *hostShare) bool { return s.ranks == turn })
	}
}

// bindHosts binds the ranks of every host, like hosts once. spec has its defaults filled in.
func bindHosts(ctx context.Context, spec Spec, shares []*hostShare) (*Result, error) {
	type likeness struct {
		view  *view
		ranks int
		pins  string
	}
	result := &Result{Spec: spec, Hosts: make([]Placement, len(shares))}
	shapes, ranks := map[likeness]int{}, 0
	var unlike []*hostShare
	for i, s := range shares {
		key := likeness{s.view, s.ranks, strings.Join(s.pins, "\n")}
		if _, seen := shapes[key]; !seen {
			shapes[key], unlike, ranks = len(unlike), append(unlike, s), ranks+s.ranks
		}
		result.Hosts[i] = Placement{Host: s.host.Name, Shape: shapes[key], Ranks: s.numbers}
	}
	if ranks > maxUnlikeRanks {
		return nil, tooManyUnlike("ranks", maxUnlikeRanks)
	}
	for _, s := range unlike {
		bindings, err := s.bind(ctx, spec)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, fmt.Errorf("host %s: %w", s.host.Name, err)
		}
		result.Shapes = append(result.Shapes, Shape{Node: s.view.node, CPUs: s.view.cpus, Bindings: bindings})
	}
	return result, nil
}
