package rank

import (
	"context"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// knownBindings returns the CPUs of all the node's ranks, and which entry is the caller's.
// It returns nil unless the launcher states them, or they follow from the caller's own.
func (r *Request) knownBindings(ctx context.Context) (bindings []cpuset.Set, mine int) {
	allowed := mapping.Visible(r.Node, cpuset.Set{})
	if len(r.Bindings) == r.LocalSize && r.Bindings[r.Local].Equal(r.CPUs) && r.Node.CPUs().Covers(cpuset.Union(r.Bindings...)) {
		return r.Bindings, r.Local
	}
	if r.LocalSize == 1 || r.Unbound || r.CPUs.Covers(allowed) {
		return slices.Repeat([]cpuset.Set{r.CPUs}, r.LocalSize), r.Local
	}
	for _, bindings := range [][]cpuset.Set{r.namedMapping(ctx), eachCore(r.Node, allowed)} {
		if len(bindings) != r.LocalSize {
			continue
		}
		if bindings[r.Local].Equal(r.CPUs) {
			return bindings, r.Local
		}
		// The ranks may be numbered in another order, as by --rank-by. CPUs that no other rank has still tell which is which.
		if at := slices.IndexFunc(bindings, r.CPUs.Equal); at >= 0 && !slices.ContainsFunc(bindings[at+1:], r.CPUs.Equal) {
			return bindings, at
		}
	}
	return nil, 0
}

// namedMapping returns the bindings under the --map-by that the launcher passed on, or nil.
func (r *Request) namedMapping(ctx context.Context) []cpuset.Set {
	if r.MapBy.Object == mapping.Default {
		return nil
	}
	spec := mapping.Spec{Ranks: r.LocalSize, MapBy: r.MapBy, BindTo: r.BindTo}
	result, err := mapping.Map(ctx, spec, []mapping.Host{{Name: r.Host, Slots: r.LocalSize}}, []*topology.Node{r.Node}, nil)
	if err != nil {
		return nil
	}
	return lists.Map(result.Shapes[0].Bindings, func(binding mapping.Binding) cpuset.Set { return binding.CPUs })
}

// eachCore returns the bindings of as many core-bound ranks as there are cores, whatever the mapping.
func eachCore(node *topology.Node, allowed cpuset.Set) (cores []cpuset.Set) {
	for _, core := range node.Cores {
		if core.Intersects(allowed) {
			cores = append(cores, core.Intersect(allowed))
		}
	}
	return cores
}

// slurmBindings returns the CPUs of each local task from SLURM_CPU_BIND_LIST, which
// Slurm repeats if it is too short. It is nil for a list of anything but CPUs.
func slurmBindings(kind, list string, tasks int) []cpuset.Set {
	parse := cpuset.ParseHex
	switch {
	case tasks > mapping.MaxRanksPerHost:
		return nil
	case strings.Contains(kind, "map_cpu"):
		parse = cpuset.Parse
	case !strings.Contains(kind, "mask_cpu"):
		return nil
	}
	var listed []cpuset.Set
	for item := range strings.SplitSeq(list, ",") {
		cpus, err := parse(item)
		if err != nil || cpus.IsEmpty() {
			return nil
		}
		listed = append(listed, cpus)
	}
	bindings := make([]cpuset.Set, tasks)
	for i := range bindings {
		bindings[i] = listed[i%len(listed)]
	}
	return bindings
}
