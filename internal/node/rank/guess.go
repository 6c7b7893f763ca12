package rank

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// basis is what a guess rests on.
type basis int

const (
	// namedMapping is the one that the launcher says it was given.
	namedMapping basis = iota
	commonMapping
	noPattern
)

// guess returns a binding for every local task, given those of some: that of
// the first common mapping which fits them all or, failing that, with the
// unknown tasks spread over the node, which tempts nobody off a socket.
func (r Request) guess(ctx context.Context, known []claim) ([]cpuset.Set, basis) {
	fits := func(bindings []cpuset.Set) bool {
		return len(bindings) == r.LocalSize && !slices.ContainsFunc(known, func(c claim) bool { return !bindings[c.local].Equal(c.cpus) })
	}
	alike := slices.Repeat([]cpuset.Set{r.CPUs}, r.LocalSize)
	if r.CPUs.Covers(r.allowed) && fits(alike) {
		return alike, commonMapping
	}
	object, cores := r.boundTo()
	for _, by := range r.commonMappings(object) {
		if bindings := r.mapped(ctx, by, object, cores); fits(bindings) {
			if by == r.MapBy {
				return bindings, namedMapping
			}
			return bindings, commonMapping
		}
	}
	if fits(alike) && (len(known) > 1 || r.LocalSize <= r.CPUs.Len()) {
		return alike, commonMapping
	}
	return fillIn(known, r.LocalSize, append(r.mapped(ctx, mapping.MapBy{Object: mapping.NUMA}, mapping.NUMA, 0), alike...)), noPattern
}

// boundTo returns the kind of object that the task is bound to. For several cores it also returns their number.
func (r Request) boundTo() (object mapping.Object, cores int) {
	isMine := func(cpus cpuset.Set) bool { return cpus.Intersect(r.allowed).Equal(r.CPUs) }
	switch {
	case slices.ContainsFunc(r.Node.Cores, isMine):
		return mapping.Core, 0
	case r.CPUs.Len() == 1:
		return mapping.HWThread, 0
	case slices.ContainsFunc(r.Node.Homes(), isMine):
		return mapping.NUMA, 0
	case slices.ContainsFunc(r.Node.Sockets, isMine):
		return mapping.Socket, 0
	case slices.ContainsFunc(r.Node.L3Caches, isMine):
		return mapping.L3Cache, 0
	}
	return mapping.Core, r.Node.CoresIn(r.CPUs)
}

// commonMappings lists the mappings that lead to such a binding, the likeliest first.
func (r Request) commonMappings(bound mapping.Object) []mapping.MapBy {
	evenly := func(object mapping.Object, parts []cpuset.Set) mapping.MapBy {
		count := 0
		for _, part := range parts {
			if part.Intersects(r.allowed) {
				count++
			}
		}
		return mapping.MapBy{Object: object, PerObject: (r.LocalSize + count - 1) / max(count, 1)}
	}
	common := []mapping.MapBy{
		{Object: bound}, {Object: mapping.Socket}, {Object: mapping.NUMA},
		evenly(mapping.Socket, r.Node.Sockets), evenly(mapping.NUMA, r.Node.Homes()),
		{Object: mapping.L3Cache}, {Object: mapping.Core},
	}
	if r.MapBy.Object != mapping.Default {
		return append([]mapping.MapBy{r.MapBy}, common...)
	}
	return common
}

// mapped returns the bindings that a mapping gives the local tasks, or nil if it cannot hold them.
func (r Request) mapped(ctx context.Context, by mapping.MapBy, to mapping.Object, cores int) []cpuset.Set {
	by.CoresPerRank, by.Oversubscribe = cores, true
	spec := mapping.Spec{Ranks: r.LocalSize, MapBy: by, BindTo: mapping.BindTo{Object: to, OverloadAllowed: true}}
	result, err := mapping.Map(ctx, spec, []mapping.Host{{Name: r.Host, Slots: r.LocalSize}}, []*topology.Node{r.Node}, nil)
	if err != nil {
		return nil
	}
	bindings := make([]cpuset.Set, r.LocalSize)
	for i, binding := range result.Shapes[0].Bindings {
		bindings[i] = binding.CPUs
	}
	return bindings
}

// fillIn gives the unknown tasks the places in spread that are not taken by a known one.
func fillIn(known []claim, tasks int, spread []cpuset.Set) []cpuset.Set {
	bindings := make([]cpuset.Set, tasks)
	for _, c := range known {
		bindings[c.local] = c.cpus
		if at := slices.IndexFunc(spread, c.cpus.Intersects); at >= 0 {
			spread = slices.Delete(spread, at, at+1)
		}
	}
	for i := range bindings {
		if bindings[i].IsEmpty() {
			bindings[i], spread = spread[0], spread[1:]
		}
	}
	return bindings
}
