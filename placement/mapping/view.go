package mapping

import (
	"cmp"
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// view is a node cut down to the CPUs that one job may use.
type view struct {
	node *topology.Node
	// visible is what the cgroup and the scheduler leave; cpus is what Spec.CPUSet leaves of that.
	visible, cpus cpuset.Set
	// targets holds the CPUs beside each rail or GPU, allowed or not.
	targets []cpuset.Set
	// slots serves a host that states none.
	slots int
	// holds is the most ranks that the job can bind, or zero if that sets no limit.
	holds int
	parts map[Object][]cpuset.Set
}

func viewOf(node *topology.Node, cpus cpuset.Set) *view {
	return &view{node: node, visible: cpus, cpus: cpus, parts: map[Object][]cpuset.Set{}}
}

func newView(ctx context.Context, spec Spec, node *topology.Node, hostCPUs cpuset.Set, targets Targets) (*view, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	v := viewOf(node, Visible(node, hostCPUs))
	if v.visible.IsEmpty() {
		return nil, fault.Unsatisfiable.Errorf("the job may use none of its CPUs (%s); check that the topology is this host's", node.CPUs())
	}
	if v.cpus = within(v.visible, spec.CPUSet); v.cpus.IsEmpty() {
		return nil, fault.Unsatisfiable.Errorf("--cpu-set %s has none of the CPUs that the job may use; choose among %s", spec.CPUSet, v.visible)
	}
	if spec.MapBy.Object.isDevice() && targets != nil {
		v.targets = targets(node)
	}
	if spec.MapBy.Object == GPU && len(v.targets) == 0 {
		return nil, fault.Unsatisfiable.Errorf("it has no GPUs to map ranks to; leave the host out or map by something else")
	}
	v.slots = len(v.all(Core))
	if spec.BindTo.Object == HWThread {
		v.slots = v.cpus.Len()
	}
	if spec.MapBy.CoresPerRank > 0 && spec.BindTo.Object != None && !spec.BindTo.OverloadAllowed {
		v.holds = max(1, v.mostBound(ctx, spec))
	} else if spec.Ranks == 0 && spec.bindsWithinObjects() {
		// Dealing ranks round objects of unequal size fills the smallest before the host is full.
		if most := v.mostBound(ctx, spec); most < v.slots {
			v.holds = most
		}
	}
	return v, nil
}

// Visible returns the CPUs that a launcher sees on a host, given its Host.CPUs.
// A rankfile's numbers count these.
func Visible(node *topology.Node, hostCPUs cpuset.Set) cpuset.Set {
	return within(within(node.CPUs(), node.Allowed), hostCPUs)
}

// within applies a limit that is empty when there is none.
func within(cpus, limit cpuset.Set) cpuset.Set {
	if limit.IsEmpty() {
		return cpus
	}
	return cpus.Intersect(limit)
}

// all returns the usable CPUs of each socket, core or other such object that has any, in
// hwloc's logical order. For Slot or Node, it returns the whole host as one object.
func (v *view) all(object Object) []cpuset.Set {
	parts, known := v.parts[object]
	if known {
		return parts
	}
	for _, cpus := range v.wholeParts(object) {
		if cpus = cpus.Intersect(v.cpus); !cpus.IsEmpty() {
			parts = append(parts, cpus)
		}
	}
	if parts == nil && object != L3Cache {
		parts = []cpuset.Set{v.cpus}
	}
	v.parts[object] = parts
	return parts
}

func (v *view) wholeParts(object Object) []cpuset.Set {
	switch object {
	case Socket:
		return v.node.Sockets
	case L3Cache:
		return v.node.L3Caches
	case Core:
		return v.node.Cores
	case NUMA:
		// The model has them by ID, which need not be the order of their cores.
		homes := slices.DeleteFunc(v.node.Homes(), cpuset.Set.IsEmpty)
		coreOf := ownersOf(v.node.Cores)
		slices.SortStableFunc(homes, func(a, b cpuset.Set) int { return cmp.Compare(coreOf.first(a), coreOf.first(b)) })
		return homes
	case HWThread:
		return lists.Map(v.node.Threads(), func(cpu int) cpuset.Set { return cpuset.Of(cpu) })
	default:
		return nil
	}
}

// locales returns the objects that ranks are dealt to. Like Open MPI, it maps
// by slot where there is no such object.
func (v *view) locales(object Object) []cpuset.Set {
	if object.isDevice() && len(v.targets) > 0 {
		return v.targets
	}
	if parts := v.all(object); parts != nil {
		return parts
	}
	return v.all(Node)
}

// localeOf returns which of count objects a local rank is dealt to.
func (m MapBy) localeOf(local, count int) int { return local / max(1, m.PerObject) % count }

// owners holds, by CPU, the position of the object that has it, or -1.
type owners []int32

func ownersOf(objects []cpuset.Set) owners {
	size := 0
	for _, cpus := range objects {
		size = max(size, 8*cpus.Bytes())
	}
	o := slices.Repeat(owners{-1}, size)
	for i, cpus := range objects {
		for cpu := range cpus.All() {
			o[cpu] = int32(i)
		}
	}
	return o
}

// touching returns the objects that have any of the CPUs, in order.
func (o owners) touching(cpus cpuset.Set) []int {
	var objects []int
	for cpu := range cpus.All() {
		if cpu < len(o) && o[cpu] >= 0 {
			objects = append(objects, int(o[cpu]))
		}
	}
	slices.Sort(objects)
	return slices.Compact(objects)
}

// first returns the first object that has any of the CPUs, or -1.
func (o owners) first(cpus cpuset.Set) int {
	if objects := o.touching(cpus); len(objects) > 0 {
		return objects[0]
	}
	return -1
}
