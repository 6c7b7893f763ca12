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
	sockets, cores, threads []cpuset.Set
	coreOf, threadOf        owners
}

// NewNumbering numbers a node for a launcher that sees those CPUs; see Visible.
func NewNumbering(node *topology.Node, visible cpuset.Set) *Numbering {
	v := viewOf(node, Visible(node, visible))
	return &Numbering{v.all(Socket), v.all(Core), v.all(HWThread), ownersOf(v.all(Core)), ownersOf(v.all(HWThread))}
}

// NeedsThreads reports whether cpus hold part of a core, which only numbers of
// hardware threads can name. One such rank makes the whole rankfile need them.
func (n *Numbering) NeedsThreads(cpus cpuset.Set) bool {
	return slices.ContainsFunc(n.coreOf.touching(cpus), func(core int) bool { return !cpus.Covers(n.cores[core]) })
}

// Slots returns the text that names the cores, or the hardware threads, of cpus.
func (n *Numbering) Slots(cpus cpuset.Set, threads bool) string {
	if threads {
		return cpuset.FormatList(n.threadOf.touching(cpus))
	}
	return cpuset.FormatList(n.coreOf.touching(cpus))
}

// CPUs is the inverse of Slots. It also reads *, and SOCKET:CORES, which always counts cores.
func (n *Numbering) CPUs(slots string, threads bool) (cpus cpuset.Set, err error) {
	ranges, err := parseSlots(slots)
	for _, r := range ranges {
		units, err := n.unitsOf(r, threads)
		if err != nil {
			return cpuset.Set{}, err
		}
		cpus = cpuset.Union(cpus, cpuset.Union(units...))
	}
	return cpus, err
}

func (n *Numbering) unitsOf(r slotRange, threads bool) (units []cpuset.Set, err error) {
	if !r.perSocket && threads {
		return pick(n.threads, r.units, HWThread, "the host")
	} else if !r.perSocket {
		return pick(n.cores, r.units, Core, "the host")
	}
	sockets, err := pick(n.sockets, r.sockets, Socket, "the host")
	for _, socket := range sockets {
		cores, err := pick(touching(n.cores, socket), r.units, Core, "the socket")
		if err != nil {
			return nil, err
		}
		units = append(units, cores...)
	}
	return units, err
}

// pick returns the objects at those positions, or all of them for no positions.
func pick(objects []cpuset.Set, positions cpuset.Set, object Object, where string) ([]cpuset.Set, error) {
	if positions.IsEmpty() {
		return objects, nil
	}
	var picked []cpuset.Set
	for i := range positions.All() {
		if i >= len(objects) {
			return nil, fault.Unsatisfiable.Errorf("there is no %s %d, as the job has %s of %s; a rankfile counts those from 0, not by CPU number",
				object, i, phrase.Count(len(objects), string(object)), where)
		}
		picked = append(picked, objects[i])
	}
	return picked, nil
}

// slotRange is logical numbers of cores or threads, counted over the host or
// within each of some sockets. An empty set stands for *.
type slotRange struct {
	perSocket      bool
	sockets, units cpuset.Set
}

// parseSlots reads lists such as 0-3,8 and 1:0-2 and 0:*;1:0,2. A socket holds until the next socket or semicolon.
func parseSlots(slots string) (ranges []slotRange, err error) {
	for part := range strings.SplitSeq(slots, ";") {
		var r slotRange
		for item := range strings.SplitSeq(part, ",") {
			socketsOK, unitsOK := true, false
			if sockets, units, named := strings.Cut(item, ":"); named {
				r.perSocket, item = true, units
				r.sockets, socketsOK = parsePositions(sockets, "sS")
			}
			if r.units, unitsOK = parsePositions(item, "cC"); !socketsOK || !unitsOK {
				return nil, fault.BadInput.Errorf("cannot read slot=%.40q; write cores like 0-3,8 or a socket's cores like 1:0-2", slots)
			}
			if ranges = append(ranges, r); len(ranges) > cpuset.MaxCPUs {
				return nil, fault.TooLarge.Errorf("slot=%.40q has more than the limit of %d parts", slots, cpuset.MaxCPUs)
			}
		}
	}
	return ranges, nil
}

// parsePositions reads a number, a range or *, after one of the letters that may label it.
func parsePositions(text, labels string) (cpuset.Set, bool) {
	if text = strings.TrimLeft(text, labels); text == "*" {
		return cpuset.Set{}, true
	}
	positions, err := cpuset.Parse(text)
	return positions, err == nil && !positions.IsEmpty()
}
