package mapping

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// proximity says how far from its device a rank's CPUs may be.
type proximity int

const (
	besideDevice proximity = iota
	onItsSocket
	anywhere
	// unplaced is the proximity of a device of unknown locality, whose ranks choose last.
	unplaced
)

// choice is a unit of CPUs, such as a core or a cache, with how well it suits one device.
type choice struct {
	unit      int
	proximity proximity
	distance  topology.Distance
	// claimed is 1 when the unit is beside some device, so that spare ones go first.
	claimed int
}

// bindBesideDevices reserves CPUs for each rank as near its rail or GPU as can
// be, and binds it to the object that holds them. Reserving even for a wider
// binding keeps ranks from crowding the few cores beside a card.
func (v *view) bindBesideDevices(ctx context.Context, spec Spec, ranks int) ([]Binding, error) {
	units, width := v.all(spec.unit()), max(1, spec.MapBy.CoresPerRank)
	perRound := len(units) / width
	if ranks > perRound && (perRound == 0 || !spec.BindTo.OverloadAllowed) {
		return nil, v.overload(spec, ranks, perRound)
	}
	choices := make([][]choice, len(v.targets))
	bindings := make([]Binding, 0, ranks)
	for first := 0; first < ranks; first += perRound {
		devices := make([]int, min(perRound, ranks-first))
		wishes := make([][]choice, len(devices))
		for i := range devices {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			d := spec.MapBy.localeOf(first+i, len(v.targets))
			if choices[d] == nil {
				choices[d] = v.choicesFor(v.targets[d], units)
			}
			devices[i], wishes[i] = d, choices[d]
		}
		for i, reserved := range reserve(units, wishes, slices.Repeat([]int{width}, len(wishes))) {
			bindings = append(bindings, Binding{CPUs: v.widen(spec, reserved, v.targets[devices[i]]), Bound: true})
		}
	}
	return bindings, nil
}

// choicesFor orders the units from best to worst for a device with those CPUs.
func (v *view) choicesFor(target cpuset.Set, units []cpuset.Set) []choice {
	sockets := cpuset.Union(touching(v.node.Sockets, target)...)
	claimed := cpuset.Union(v.targets...)
	homes := v.node.Homes()
	var device topology.Attachment
	for i, home := range homes {
		if home.Intersects(target) {
			device.NUMA = append(device.NUMA, v.node.NUMA[i].ID)
		}
	}
	homeOf := ownersOf(homes)
	choices := make([]choice, len(units))
	for i, cpus := range units {
		c := choice{unit: i, proximity: anywhere, distance: math.MaxInt32}
		switch {
		case target.IsEmpty():
			c.proximity = unplaced
		case target.Intersects(cpus):
			c.proximity = besideDevice
		case sockets.Intersects(cpus):
			c.proximity = onItsSocket
		}
		if home := homeOf.first(cpus); home >= 0 && device.LocalityKnown() {
			c.distance = v.node.DistanceTo(home, device)
		}
		if claimed.Intersects(cpus) {
			c.claimed = 1
		}
		choices[i] = c
	}
	slices.SortStableFunc(choices, func(a, b choice) int {
		return cmp.Or(cmp.Compare(a.proximity, b.proximity), cmp.Compare(a.distance, b.distance), cmp.Compare(a.claimed, b.claimed))
	})
	return choices
}

// reserve gives each rank widths[rank] units of its own; there must be enough for all. All ranks
// take what is beside their device before any takes from the rest of the socket, and so on
// outwards, so that a crowded device's ranks never take the cores beside another device.
func reserve(units []cpuset.Set, wishes [][]choice, widths []int) []cpuset.Set {
	taken := make([]bool, len(units))
	got := make([][]cpuset.Set, len(wishes))
	for limit := besideDevice; limit <= unplaced; limit++ {
		for rank := range wishes {
			for len(got[rank]) < widths[rank] && wishes[rank][0].proximity <= limit {
				if unit := wishes[rank][0].unit; !taken[unit] {
					taken[unit] = true
					got[rank] = append(got[rank], units[unit])
				}
				wishes[rank] = wishes[rank][1:]
			}
		}
	}
	return lists.Map(got, func(own []cpuset.Set) cpuset.Set { return cpuset.Union(own...) })
}

// widen returns the binding of a rank with those reserved CPUs.
func (v *view) widen(spec Spec, reserved, target cpuset.Set) cpuset.Set {
	object := spec.BindTo.Object
	switch {
	case object == spec.unit():
		return reserved
	case object.isDevice() && target.Intersects(reserved):
		return target.Intersect(v.cpus)
	case object.isDevice():
		object = NUMA
	}
	return cpuset.Union(append(touching(v.all(object), reserved), reserved)...)
}

func touching(objects []cpuset.Set, cpus cpuset.Set) []cpuset.Set {
	return lists.Where(objects, cpus.Intersects)
}
