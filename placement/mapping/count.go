package mapping

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// countRanks decides how many ranks each host gets, and returns the job's size.
func countRanks(spec Spec, hosts []*jobHost) (int, error) {
	by := spec.MapBy
	fitSlots(spec, hosts)
	slots := sum(hosts, func(h *jobHost) int { return h.slots })
	ranks := spec.Ranks
	if ranks == 0 {
		ranks = defaultSize(by, hosts, slots)
	}
	var err error
	switch {
	case ranks > MaxRanks:
		err = tooManyRanks(ranks)
	case by.PerObject > 0:
		err = countByPattern(by, hosts, ranks)
	case ranks > slots && !by.Oversubscribe:
		err = tooFewSlots(spec, hosts, ranks, slots)
	case by.Object == Node && ranks > slots:
		err = spreadEvenly(hosts, ranks)
	case by.Object == Node:
		countByNode(hosts, ranks)
	case by.spans(hosts):
		err = countBySpan(cmp.Or(by.Object, Socket), hosts, ranks)
	default:
		err = spreadEvenly(hosts, fillInOrder(hosts, ranks, func(h *jobHost) int { return h.slots }))
	}
	if err != nil {
		return 0, err
	}
	for _, h := range hosts {
		if h.ranks > MaxRanksPerHost {
			return 0, tooManyRanksOn(h.host.Name, h.ranks)
		}
	}
	return ranks, nil
}

// fitSlots lowers each host's slots to the ranks that it can bind, so that with :PE=4 a host of 8 cores takes
// 2 ranks and the rest go to the next. Slots that the user gave stand if the job's size was given too.
func fitSlots(spec Spec, hosts []*jobHost) {
	if spec.MapBy.PerObject > 0 || spec.MapBy.Span {
		return
	}
	fitted := func(h *jobHost) int {
		if h.view.holds > 0 && (spec.Ranks == 0 || h.host.Slots+h.host.MaxSlots == 0) {
			return min(h.slots, h.view.holds)
		}
		return h.slots
	}
	// If the job would no longer fit, the slots stay. It then fails on its binding, which is what the user must change.
	if sum(hosts, fitted) >= spec.Ranks {
		for _, h := range hosts {
			h.slots = fitted(h)
		}
	}
}

func defaultSize(by MapBy, hosts []*jobHost, slots int) int {
	if by.PerObject == 0 {
		return min(slots, sum(hosts, func(h *jobHost) int { return cmp.Or(h.view.holds, MaxRanks+1) }))
	}
	pattern := sum(hosts, by.pattern)
	if by.Object == Node || by.Object == Socket || by.Object.isDevice() {
		return pattern
	}
	return min(pattern, slots)
}

// pattern returns the ranks that ppr:N:object puts on a host.
func (m MapBy) pattern(h *jobHost) int {
	if m.Object == L3Cache {
		return m.PerObject * len(h.view.all(L3Cache))
	}
	return m.PerObject * len(h.view.locales(m.Object))
}

func countByPattern(by MapBy, hosts []*jobHost, ranks int) error {
	if ranks == 0 {
		return errNoL3Cache()
	}
	if left := fillInOrder(hosts, ranks, by.pattern); left > 0 {
		return fault.Unsatisfiable.Errorf("--map-by %s holds %d ranks on these hosts, not %d; raise its count, add hosts or lower --np",
			by, ranks-left, ranks)
	}
	return checkSlots(by, hosts)
}

// checkSlots is for the mappings that place ranks without looking at slots.
func checkSlots(by MapBy, hosts []*jobHost) error {
	for _, h := range hosts {
		switch {
		case h.ranks > h.most():
			return fault.Unsatisfiable.Errorf("host %s would get %d ranks but has max_slots=%d; raise that or place fewer there",
				h.host.Name, h.ranks, h.host.MaxSlots)
		case h.ranks > h.slots && !by.Oversubscribe:
			by.Oversubscribe = true
			return fault.Unsatisfiable.Errorf("host %s would get %d ranks but has %s; place fewer there, give it more (--hosts %[1]s:%[2]d) or use --map-by %[4]s",
				h.host.Name, h.ranks, phrase.Count(h.slots, "slot"), by)
		}
	}
	return nil
}

// most returns the ranks that no mapping may exceed.
func (h *jobHost) most() int { return cmp.Or(h.host.MaxSlots, MaxRanks) }

// fillInOrder fills each host before the next, and returns the ranks left over.
func fillInOrder(hosts []*jobHost, ranks int, room func(*jobHost) int) int {
	for _, h := range hosts {
		h.ranks = min(ranks, room(h))
		ranks -= h.ranks
	}
	return ranks
}

// spreadEvenly deals further ranks to each host in turn, past its slots but not its max_slots.
func spreadEvenly(hosts []*jobHost, ranks int) error {
	for open := slices.Clone(hosts); ranks > 0; ranks -= len(open) {
		if open = slices.DeleteFunc(open, func(h *jobHost) bool { return h.ranks >= h.most() }); len(open) == 0 {
			return fault.Unsatisfiable.Errorf("the hosts' max_slots leave no room for %s; raise max_slots, add hosts or lower --np", phrase.Count(ranks, "rank"))
		}
		for _, h := range open[:min(len(open), ranks)] {
			h.ranks++
		}
	}
	return nil
}

// countByNode shares ranks as Open MPI does, which is not quite one at a time:
// each pass divides what is left by the number of hosts that took part in the
// pass before, and gives the remainder to the first hosts that still have room.
func countByNode(hosts []*jobHost, ranks int) {
	for open := slices.Clone(hosts); ranks > 0; {
		each, remainder := divide(ranks, len(open))
		open = slices.DeleteFunc(open, func(h *jobHost) bool { return h.ranks == h.slots })
		for i, h := range open {
			take := each
			if i < remainder {
				take++
			}
			take = min(take, h.slots-h.ranks, ranks)
			h.ranks += take
			ranks -= take
		}
	}
}

// spans reports whether :span has objects to spread ranks over.
func (m MapBy) spans(hosts []*jobHost) bool {
	if !m.Span || m.Object == Slot {
		return false
	}
	return m.Object != L3Cache || slices.ContainsFunc(hosts, func(h *jobHost) bool { return h.view.all(L3Cache) != nil })
}

// countBySpan treats the objects of all hosts as one list. Like Open MPI, it
// holds the job to its total of slots, but no host to its own.
func countBySpan(object Object, hosts []*jobHost, ranks int) error {
	objects := func(h *jobHost) int { return len(h.view.locales(object)) }
	each, remainder := divide(ranks, sum(hosts, objects))
	return spreadEvenly(hosts, fillInOrder(hosts, ranks, func(h *jobHost) int {
		extra := min(remainder, objects(h))
		remainder -= extra
		return min(each*objects(h)+extra, h.most())
	}))
}

// divide deals ranks among takers; with too few, the first takers get one each.
func divide(ranks, takers int) (each, remainder int) {
	if ranks < takers {
		return 1, 0
	}
	return ranks / takers, ranks % takers
}

func tooFewSlots(spec Spec, hosts []*jobHost, ranks, slots int) error {
	has := "the hosts have " + phrase.Count(slots, "slot")
	if len(hosts) == 1 {
		has = "host " + hosts[0].host.Name + " has " + phrase.Count(slots, "slot")
	}
	ways := "add hosts"
	if slices.ContainsFunc(hosts, func(h *jobHost) bool { return h.host.Slots > 0 }) {
		ways += " or slots"
	} else if spec.BindTo.Object != HWThread {
		has += ", one per core"
		if at := slices.IndexFunc(hosts, func(h *jobHost) bool { return !h.view.node.Allowed.Covers(h.view.node.CPUs()) }); at >= 0 {
			has += fmt.Sprintf(" that the cgroup allows (CPUs %s of %s)", hosts[at].view.node.Allowed, hosts[at].view.node.CPUs())
			ways += ", read the topology from outside that cgroup"
		}
		if ranks <= sum(hosts, func(h *jobHost) int { return h.view.cpus.Len() }) {
			ways += ", count hardware threads with --bind-to hwthread"
		}
	}
	spec.MapBy.Oversubscribe = true
	spec.MapBy.Object = cmp.Or(spec.MapBy.Object, Slot)
	return fault.Unsatisfiable.Errorf("%d ranks do not fit: %s; use --np %d or fewer, %s, or share CPUs with --map-by %s",
		ranks, has, slots, ways, spec.MapBy)
}

func sum(hosts []*jobHost, of func(*jobHost) int) int {
	total := 0
	for _, h := range hosts {
		total += of(h)
	}
	return total
}
