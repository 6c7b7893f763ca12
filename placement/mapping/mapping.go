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

// Map places the job's ranks. nodes[i] is the hardware of asked[i]; hosts that
// share a *Node and get the same ranks are solved once. targets may be nil
// unless the job maps by rail or GPU.
func Map(ctx context.Context, spec Spec, asked []Host, nodes []*topology.Node, targets Targets) (*Result, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	hosts, err := jobHosts(ctx, spec, asked, nodes, targets)
	if err != nil {
		return nil, err
	}
	if len(spec.Rankfile) > 0 {
		return mapPins(ctx, spec, hosts)
	}
	ranks, err := countRanks(spec, hosts)
	if err != nil {
		return nil, err
	}
	hosts = occupied(hosts)
	numberRanks(spec.MapBy, hosts)

	// A binding that nobody asked for gives way when the ranks do not fit.
	optional := spec.BindTo.Object == Default && spec.MapBy.CoresPerRank == 0
	spec = spec.withDefaults(ranks)
	if !optional || !oversubscribed(hosts) {
		if result, err := bindHosts(ctx, spec, hosts); !optional || !errors.Is(err, errOverload) {
			return result, err
		}
	}
	spec.BindTo.Object = None
	return bindHosts(ctx, spec, hosts)
}

// numberRanks numbers the ranks host by host or, when mapping by node, one on each host in turn.
func numberRanks(by MapBy, hosts []*jobHost) {
	next := 0
	if by.Object != Node || by.PerObject > 0 {
		for _, h := range hosts {
			h.numbers = Ranks{{First: next, Count: h.ranks, Stride: 1}}
			next += h.ranks
		}
		return
	}
	for waiting, turn := slices.Clone(hosts), 1; len(waiting) > 0; turn++ {
		for _, h := range waiting {
			h.numbers = h.numbers.Append(next)
			next++
		}
		waiting = slices.DeleteFunc(waiting, func(h *jobHost) bool { return h.ranks == turn })
	}
}

// bindHosts binds the ranks of every host, like hosts once. spec has its defaults filled in.
func bindHosts(ctx context.Context, spec Spec, hosts []*jobHost) (*Result, error) {
	type likeness struct {
		view  *view
		ranks int
		pins  string
	}
	result := &Result{Spec: spec, Hosts: make([]Placement, len(hosts))}
	shapes, ranks := map[likeness]int{}, 0
	var unlike []*jobHost
	for i, h := range hosts {
		key := likeness{h.view, h.ranks, strings.Join(h.pins, "\n")}
		if _, seen := shapes[key]; !seen {
			shapes[key], unlike, ranks = len(unlike), append(unlike, h), ranks+h.ranks
		}
		result.Hosts[i] = Placement{Host: h.host.Name, Shape: shapes[key], Ranks: h.numbers}
	}
	if ranks > maxUnlikeRanks {
		return nil, tooManyUnlike("ranks", maxUnlikeRanks)
	}
	for _, h := range unlike {
		bindings, err := h.bind(ctx, spec)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, fmt.Errorf("host %s: %w", h.host.Name, err)
		}
		result.Shapes = append(result.Shapes, Shape{Node: h.view.node, CPUs: h.view.cpus, Bindings: bindings})
	}
	return result, nil
}
