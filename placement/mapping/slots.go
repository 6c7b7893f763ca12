package mapping

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Numbering converts between CPUs and the text after "slot=" in a rankfile,
// which counts cores in hwloc's logical order from the first that the launcher
// sees. A job that counts hardware threads as CPUs numbers those instead.
type Numbering struct {
	visible        cpuset.Set
	sockets        []cpuset.Set
	cores, threads numbered
}

// numbered is cores or threads in logical order.
type numbered struct {
	name  Object
	units []cpuset.Set
	owner owners
}

// NewNumbering numbers a node for a launcher that sees those CPUs; see Visible.
func NewNumbering(node *topology.Node, visible cpuset.Set) *Numbering {
	v := viewOf(node, Visible(node, visible))
	number := func(kind Object) numbered {
		return numbered{name: kind, units: v.all(kind), owner: ownersOf(v.all(kind))}
	}
	return &Numbering{visible: v.cpus, sockets: v.all(Socket), cores: number(Core), threads: number(HWThread)}
}

func (n *Numbering) counting(threads bool) *numbered {
	if threads {
		return &n.threads
	}
	return &n.cores
}

// NeedsThreads reports whether cpus hold part of a core, which only numbers of
// hardware threads can name. One such rank makes the whole rankfile need them.
func (n *Numbering) NeedsThreads(cpus cpuset.Set) bool {
	return slices.ContainsFunc(n.cores.owner.touching(cpus), func(core int) bool { return !cpus.Covers(n.cores.units[core]) })
}

// Slots returns the text that names the cores, or the hardware threads, of cpus.
func (n *Numbering) Slots(cpus cpuset.Set, threads bool) string {
	return cpuset.FormatList(n.counting(threads).owner.touching(cpus))
}

// CPUs is the inverse of Slots. It also reads *, and SOCKET:CORES, which always counts cores.
func (n *Numbering) CPUs(slots string, threads bool) (cpuset.Set, error) {
	groups, err := parseSlots(slots)
	if err != nil {
		return cpuset.Set{}, err
	}
	var cpus cpuset.Set
	for _, group := range groups {
		counting := n.counting(threads && !group.perSocket)
		scopes := []cpuset.Set{n.visible}
		where := "the host"
		if group.perSocket {
			if scopes, err = pick(n.sockets, group.sockets, Socket, where); err != nil {
				return cpuset.Set{}, err
			}
			where = "the socket"
		}
		for _, scope := range scopes {
			units, err := pick(touching(counting.units, scope), group.units, counting.name, where)
			if err != nil {
				return cpuset.Set{}, err
			}
			cpus = cpuset.Union(append(units, cpus)...)
		}
	}
	return cpus, nil
}

// pick returns the objects at those positions, or all of them for no positions.
func pick(objects []cpuset.Set, positions cpuset.Set, kind Object, where string) ([]cpuset.Set, error) {
	if positions.IsEmpty() {
		return objects, nil
	}
	var picked []cpuset.Set
	for i := range positions.All() {
		if i >= len(objects) {
			return nil, fault.Unsatisfiable.Errorf("there is no %s %d, as the job has %s of %s; a rankfile counts those from 0, not by CPU number",
				kind, i, phrase.Count(len(objects), string(kind)), where)
		}
		picked = append(picked, objects[i])
	}
	return picked, nil
}

// slotGroup is logical numbers of cores or threads, counted over the host or
// within each of some sockets. An empty set stands for *.
type slotGroup struct {
	perSocket      bool
	sockets, units cpuset.Set
}

// maxSlotGroups bounds the work of one line; it is more than any machine has sockets.
const maxSlotGroups = 1024

// parseSlots reads lists such as 0-3,8 and 1:0-2 and 0:*;1:0,2.
func parseSlots(slots string) ([]slotGroup, error) {
	var groups []slotGroup
	for part := range strings.SplitSeq(slots, ";") {
		var group slotGroup
		for item := range strings.SplitSeq(part, ",") {
			ok := true
			if sockets, units, named := strings.Cut(item, ":"); named {
				group.perSocket, item = true, units
				group.sockets, ok = parsePositions(sockets, "sS")
			}
			var unitsOK bool
			if group.units, unitsOK = parsePositions(item, "cC"); !ok || !unitsOK {
				return nil, fault.BadInput.Errorf("cannot read slot=%.40q; write cores like 0-3,8 or a socket's cores like 1:0-2", slots)
			}
			if groups = addGroup(groups, group); len(groups) > maxSlotGroups {
				return nil, fault.TooLarge.Errorf("slot=%.40q has more than the limit of %d parts", slots, maxSlotGroups)
			}
		}
	}
	return groups, nil
}

// addGroup merges a group into the last one where both count in the same place.
func addGroup(groups []slotGroup, group slotGroup) []slotGroup {
	if len(groups) > 0 {
		last := &groups[len(groups)-1]
		if last.perSocket == group.perSocket && last.sockets.Equal(group.sockets) && !last.units.IsEmpty() && !group.units.IsEmpty() {
			last.units = cpuset.Union(last.units, group.units)
			return groups
		}
	}
	return append(groups, group)
}

// parsePositions reads a number, a range or *, after one of the letters that may label it.
func parsePositions(text, labels string) (cpuset.Set, bool) {
	if text = strings.TrimLeft(text, labels); text == "*" {
		return cpuset.Set{}, true
	}
	positions, err := cpuset.Parse(text)
	return positions, err == nil && !positions.IsEmpty()
}
