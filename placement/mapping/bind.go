package mapping

import (
	"context"
	"errors"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// errOverload marks a binding that fails only because ranks would share CPUs.
var errOverload = errors.New("more ranks than CPUs")

// bind returns the bindings of a host's ranks.
func (h *jobHost) bind(ctx context.Context, spec Spec) ([]Binding, error) {
	v, ranks := h.view, h.ranks
	if spec.MapBy.Object == Rail && len(v.targets) == 0 {
		spec = railless(spec)
	}
	if err := v.checkWidth(spec, ranks); err != nil {
		return nil, err
	}
	switch to := spec.BindTo.Object; {
	case h.pins != nil:
		return h.bindPins(ctx, spec.countsThreads())
	case to == None:
		// Nothing but a binding keeps a rank inside --cpu-set.
		return slices.Repeat([]Binding{{CPUs: v.cpus, Bound: !v.cpus.Equal(v.visible)}}, ranks), nil
	case to == L3Cache && v.all(L3Cache) == nil:
		return nil, errNoL3Cache()
	case spec.MapBy.Object.isDevice():
		return v.bindBesideDevices(ctx, spec, ranks)
	default:
		return v.bindToParts(ctx, spec, ranks)
	}
}

// railless turns mapping by rail into mapping by core, for a node without rails.
func railless(spec Spec) Spec {
	spec.MapBy.Object, spec.MapBy.PerObject = Core, 0
	if spec.MapBy.CoresPerRank > 1 {
		spec.MapBy.Object = Slot
	}
	if spec.BindTo.Object == Rail {
		spec.BindTo.Object = Core
	}
	return spec
}

// bindsWithinObjects reports whether ranks go round objects in turn, and each must find room within its own.
func (s Spec) bindsWithinObjects() bool {
	by, to := s.MapBy, s.BindTo
	return by.Object.isPart() && by.PerObject == 0 && !by.Span && to.Object.isPart() && to.Object != by.Object && !to.OverloadAllowed
}

// mostBound returns how many ranks the host can bind.
func (v *view) mostBound(ctx context.Context, spec Spec) int {
	most := min(len(v.all(spec.unit()))/max(spec.MapBy.CoresPerRank, 1), MaxRanksPerHost)
	if spec.MapBy.Object.isDevice() {
		return most
	}
	// An error that matters comes back when the host's real ranks are bound.
	bindings, _ := v.bindToParts(ctx, spec.withDefaults(most), most)
	return len(bindings)
}

// checkWidth refuses :PE=n on objects that are smaller than one rank. As in
// Open MPI, ppr may run over into the next object, unless that is a single CPU.
func (v *view) checkWidth(spec Spec, ranks int) error {
	by, unit := spec.MapBy, spec.unit()
	if by.CoresPerRank < 2 || !by.Object.isPart() || by.PerObject > 0 && by.Object != spec.BindTo.Object {
		return nil
	}
	units, locales := ownersOf(v.all(unit)), v.locales(by.Object)
	for _, locale := range locales[:min(ranks, len(locales))] {
		if width := len(units.touching(locale)); width < by.CoresPerRank {
			return fault.Unsatisfiable.Errorf("PE=%d does not fit in one %s (CPUs %s), which has room for PE=%d; map by something larger, such as slot:PE=%[1]d",
				by.CoresPerRank, by.Object, locale, width)
		}
	}
	return nil
}

// occupancy counts the ranks bound to each of the objects that --bind-to names.
type occupancy struct {
	objects []cpuset.Set
	// room holds each object's cores, or its threads where those count as CPUs.
	room, used []int
}

func (v *view) newOccupancy(spec Spec) *occupancy {
	objects, units := v.all(spec.BindTo.Object), ownersOf(v.all(spec.unit()))
	room := lists.Map(objects, func(cpus cpuset.Set) int { return len(units.touching(cpus)) })
	return &occupancy{objects: objects, room: room, used: make([]int, len(objects))}
}

// leastUsed returns the first of the candidates that has the fewest ranks.
func (o *occupancy) leastUsed(candidates []int) int {
	return slices.MinFunc(candidates, func(a, b int) int { return o.used[a] - o.used[b] })
}

// withRoom returns home if it has room, else the next object that has, else the
// nearest earlier one, else home.
func (o *occupancy) withRoom(home int) int {
	for i := home; i < len(o.objects); i++ {
		if o.used[i] < o.room[i] {
			return i
		}
	}
	for i := home - 1; i >= 0; i-- {
		if o.used[i] < o.room[i] {
			return i
		}
	}
	return home
}

// bindToParts binds as Open MPI does. A rank that is bound to what it is mapped
// to stays there while there is room; any other takes the least used object that
// touches its own. With :PE=n it takes the objects that follow as well.
// With an error come the bindings of the ranks before the one that failed.
func (v *view) bindToParts(ctx context.Context, spec Spec, ranks int) ([]Binding, error) {
	by, to := spec.MapBy, spec.BindTo
	o, locales := v.newOccupancy(spec), v.locales(by.Object)
	owner := ownersOf(o.objects)
	candidates := make([][]int, len(locales))
	bindings := make([]Binding, 0, ranks)
	for local := range ranks {
		if err := ctx.Err(); err != nil {
			return bindings, err
		}
		home := by.localeOf(local, len(locales))
		if candidates[home] == nil {
			if candidates[home] = owner.touching(locales[home]); candidates[home] == nil {
				return bindings, fault.Unsatisfiable.Errorf("CPUs %s belong to no %s; bind to something else", locales[home], to.Object)
			}
		}
		first := o.leastUsed(candidates[home])
		if by.Object == to.Object {
			first = o.withRoom(home)
		}
		end := first + max(1, by.CoresPerRank)
		if end > len(o.objects) {
			return bindings, v.overload(spec, ranks, local)
		}
		for i := first; i < end; i++ {
			if o.used[i]++; o.used[i] > o.room[i] && !to.OverloadAllowed {
				return bindings, v.overload(spec, ranks, local)
			}
		}
		bindings = append(bindings, Binding{CPUs: cpuset.Union(o.objects[first:end]...), Bound: true})
	}
	return bindings, nil
}

func (v *view) overload(spec Spec, ranks, fitting int) error {
	by, unit := spec.MapBy, spec.unit()
	ways := "use fewer ranks there, --bind-to none, or --bind-to " + BindTo{Object: spec.BindTo.Object, OverloadAllowed: true}.String()
	if by.CoresPerRank > 1 {
		ways = "use fewer ranks there, a lower PE or --bind-to none"
	}
	return fault.Unsatisfiable.Errorf("%w: on its %s, --map-by %s --bind-to %s has room for %d of %d ranks; %s",
		errOverload, phrase.Count(len(v.all(unit)), string(unit)), by, spec.BindTo, fitting, ranks, ways)
}

func errNoL3Cache() error {
	return fault.Unsatisfiable.Errorf("the topology shows no L3 cache; use numa or socket in place of l3cache")
}
