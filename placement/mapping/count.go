package mapping

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// countRanks decides how many ranks each host gets, and returns the job's size.
func countRanks(spec Spec, shares []*hostShare) (int, error) {
	by := spec.MapBy
	fitSlots(spec, shares)
	slots := sum(shares, func(s *hostShare) int { return s.slots })
	ranks := spec.Ranks
	if ranks == 0 {
		ranks = defaultSize(by, shares, slots)
	}
	var err error
	switch {
	case ranks > MaxRanks:
		err = tooManyRanks(ranks)
	case by.PerObject > 0:
		err = countByPattern(by, shares, ranks)
	case ranks > slots && !by.Oversubscribe:
		err = tooFewSlots(spec, shares, ranks, slots)
	case by.Object == Node && ranks > slots:
		err = spreadEvenly(shares, ranks)
	case by.Object == Node:
		countByNode(shares, ranks)
	case by.spans(shares):
		err = countBySpan(cmp.Or(by.Object, Socket), shares, ranks)
	default:
		err = spreadEvenly(shares, fillInOrder(shares, ranks, func(s *hostShare) int { return s.slots }))
	}
	if err != nil {
		return 0, err
	}
	for _, s := range shares {
		if s.ranks > MaxRanksPerHost {
			return 0, tooManyRanksOn(s.host.Name, s.ranks)
		}
	}
	return ranks, nil
}

// fitSlots lowers each host's slots to the ranks that it can bind, so that with :PE=4 a host of 8 cores takes
// 2 ranks and the rest go to the next. Slots that the user gave stand if the job's size was given too.
func fitSlots(spec Spec, shares []*hostShare) {
	if spec.MapBy.PerObject > 0 || spec.MapBy.Span {
		return
	}
	fitted := func(s *hostShare) int {
		if s.view.holds > 0 && (spec.Ranks == 0 || s.host.Slots+s.host.MaxSlots == 0) {
			return min(s.slots, s.view.holds)
		}
		return s.slots
	}
	// If the job would no longer fit, the slots stay. It then fails on its binding, which is what the user must change.
	if sum(shares, fitted) >= spec.Ranks {
		for _, s := range shares {
			s.slots = fitted(s)
		}
	}
}

func defaultSize(by MapBy, shares []*hostShare, slots int) int {
	if by.PerObject == 0 {
		return min(slots, sum(shares, func(s *hostShare) int { return cmp.Or(s.view.holds, MaxRanks+1) }))
	}
	pattern := sum(shares, by.pattern)
	if by.Object == Node || by.Object == Socket || by.Object.isDevice() {
		return pattern
	}
	return min(pattern, slots)
}

// pattern returns the ranks that ppr:N:object puts on a host.
func (m MapBy) pattern(s *hostShare) int {
	if m.Object == L3Cache {
		return m.PerObject * len(s.view.all(L3Cache))
	}
	return m.PerObject * len(s.view.locales(m.Object))
}

func countByPattern(by MapBy, shares []*hostShare, ranks int) error {
	if ranks == 0 {
		return errNoL3Cache()
	}
	if left := fillInOrder(shares, ranks, by.pattern); left > 0 {
		return fault.Unsatisfiable.Errorf("--map-by %s holds %d ranks on these hosts, not %d; raise its count, add hosts or lower --np",
			by, ranks-left, ranks)
	}
	return checkSlots(by, shares)
}

// checkSlots is for the mappings that place ranks without looking at slots.
func checkSlots(by MapBy, shares []*hostShare) error {
	for _, s := range shares {
		switch {
		case s.ranks > s.most():
			return fault.Unsatisfiable.Errorf("host %s would get %d ranks but has max_slots=%d; raise that or place fewer there",
				s.host.Name, s.ranks, s.host.MaxSlots)
		case s.ranks > s.slots && !by.Oversubscribe:
			by.Oversubscribe = true
			return fault.Unsatisfiable.Errorf("host %s would get %d ranks but has %s; place fewer there, give it more (--hosts %[1]s:%[2]d) or use --map-by %[4]s",
				s.host.Name, s.ranks, phrase.Count(s.slots, "slot"), by)
		}
	}
	return nil
}

// most returns the ranks that no mapping may exceed.
func (s *hostShare) most() int { return cmp.Or(s.host.MaxSlots, MaxRanks) }

// fillInOrder fills each host before the next, and returns the ranks left over.
func fillInOrder(shares []*hostShare, ranks int, room func(*hostShare) int) int {
	for _, s := range shares {
		s.ranks = min(ranks, room(s))
		ranks -= s.ranks
	}
	return ranks
}

// spreadEvenly deals further ranks to each host in turn, past its slots but not its max_slots.
func spreadEvenly(shares []*hostShare, ranks int) error {
	for open := slices.Clone(shares); ranks > 0; ranks -= len(open) {
		if open = slices.DeleteFunc(open, func(s *hostShare) bool { return s.ranks >= s.most() }); len(open) == 0 {
			return fault.Unsatisfiable.Errorf("the hosts' max_slots leave no room for %s; raise max_slots, add hosts or lower --np", phrase.Count(ranks, "rank"))
		}
		for _, s := range open[:min(len(open), ranks)] {
			s.ranks++
		}
	}
	return nil
}

// countByNode shares ranks as Open MPI does, which is not quite one at a time:
// each pass divides what is left by the number of hosts that took part in the
// pass before, and gives the remainder to the first hosts that still have room.
func countByNode(shares []*hostShare, ranks int) {
	for open := slices.Clone(shares); ranks > 0; {
		each, remainder := divide(ranks, len(open))
		open = slices.DeleteFunc(open, func(s *hostShare) bool { return s.ranks == s.slots })
		for i, s := range open {
			take := each
			if i < remainder {
				take++
			}
			take = min(take, s.slots-s.ranks, ranks)
			s.ranks += take
			ranks -= take
		}
	}
}

// spans reports whether :span has objects to spread ranks over.
func (m MapBy) spans(shares []*hostShare) bool {
	if !m.Span || m.Object == Slot {
		return false
	}
	return m.Object != L3Cache || slices.ContainsFunc(shares, func(s *hostShare) bool { return s.view.all(L3Cache) != nil })
}

// countBySpan treats the objects of all hosts as one list. Like Open MPI, it
// holds the job to its total of slots, but no host to its own.
func countBySpan(object Object, shares []*hostShare, ranks int) error {
	objects := func(s *hostShare) int { return len(s.view.locales(object)) }
	each, remainder := divide(ranks, sum(shares, objects))
	return spreadEvenly(shares, fillInOrder(shares, ranks, func(s *hostShare) int {
		extra := min(remainder, objects(s))
		remainder -= extra
		return min(each*objects(s)+extra, s.most())
	}))
}

// divide deals ranks among takers; with too few, the first takers get one each.
func divide(ranks, takers int) (each, remainder int) {
	if ranks < takers {
		return 1, 0
	}
	return ranks / takers, ranks % takers
}

func tooFewSlots(spec Spec, shares []*hostShare, ranks, slots int) error {
	has := "the hosts have " + phrase.Count(slots, "slot")
	if len(shares) == 1 {
		has = "host " + shares[0].host.Name + " has " + phrase.Count(slots, "slot")
	}
	ways := "add hosts"
	if slices.ContainsFunc(shares, func(s *hostShare) bool { return s.host.Slots > 0 }) {
		ways += " or slots"
	} else if spec.BindTo.Object != HWThread {
		has += ", one per core"
		if at := slices.IndexFunc(shares, func(s *hostShare) bool { return !s.view.node.Allowed.Covers(s.view.node.CPUs()) }); at >= 0 {
			has += fmt.Sprintf(" that the cgroup allows (CPUs %s of %s)", shares[at].view.node.Allowed, shares[at].view.node.CPUs())
			ways += ", read the topology from outside that cgroup"
		}
		if ranks <= sum(shares, func(s *hostShare) int { return s.view.cpus.Len() }) {
			ways += ", count hardware threads with --bind-to hwthread"
		}
	}
	spec.MapBy.Oversubscribe = true
	spec.MapBy.Object = cmp.Or(spec.MapBy.Object, Slot)
	return fault.Unsatisfiable.Errorf("%d ranks do not fit: %s; use --np %d or fewer, %s, or share CPUs with --map-by %s",
		ranks, has, slots, ways, spec.MapBy)
}

func sum(shares []*hostShare, of func(*hostShare) int) int {
	total := 0
	for _, s := range shares {
		total += of(s)
	}
	return total
}
