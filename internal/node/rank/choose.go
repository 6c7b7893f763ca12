package rank

import (
	"cmp"
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Request is what a task knows when it chooses its ports.
type Request struct {
	Identity
	Host string
	// Node has the site's rules applied.
	Node *topology.Node
	// CPUs is the task's real binding. Empty means unbound.
	CPUs    cpuset.Set
	Options placement.Options
	// Dir is a folder on this node where the job's tasks can leave word; see MeetingPlace.
	Dir string

	allowed cpuset.Set
}

// Choice is a task's seat in a plan of its node.
type Choice struct {
	Plan   *placement.Plan
	Layout *placement.Layout
	Seat   *placement.Seat

	basis basis
}

// Choose plans the whole node and takes the task's seat. Unless the launcher
// tells the other tasks' bindings, it guesses them from its own and from those
// that earlier tasks left in a ledger. A right guess gives the same seat
// in any order of arrival; after a wrong one, later tasks even out the load.
// No task waits for another to arrive.
func Choose(ctx context.Context, r Request) (Choice, error) {
	all := r.Node.CPUs()
	r.allowed = mapping.Visible(r.Node, cpuset.Set{})
	if r.CPUs = r.CPUs.Intersect(all); r.CPUs.IsEmpty() {
		r.CPUs = r.allowed
	}
	if r.LocalSize == 1 {
		r.Bindings = []cpuset.Set{r.CPUs}
	}
	if len(r.Bindings) == r.LocalSize && r.Bindings[r.Local].Equal(r.CPUs) && all.Covers(cpuset.Union(r.Bindings...)) {
		return r.solve(ctx, r.Bindings)
	}

	// Solving before the ledger is locked keeps the others' wait short whenever the guess holds.
	me := claim{local: r.Local, cpus: r.CPUs}
	choice, err := r.solveGuess(ctx, []claim{me})
	if err != nil || choice.uses(choice.Seat).IsEmpty() {
		return choice, err
	}
	book, ok := openLedger(r.Dir, r.Host+" "+r.Job)
	if !ok {
		return choice, nil
	}
	defer book.close()
	others := slices.DeleteFunc(book.claims(), func(c claim) bool { return c.local == r.Local || c.local >= r.LocalSize || !all.Covers(c.cpus) })
	if slices.ContainsFunc(others, func(c claim) bool { return !choice.Layout.Seats[c.local].CPUs.Equal(c.cpus) }) {
		if better, err := r.solveGuess(ctx, append(others, me)); err == nil {
			choice = better
		}
	}
	choice.Seat = choice.freeSeat(others)
	me.uses = choice.uses(choice.Seat)
	if len(others) == r.LocalSize-1 {
		book.remove()
	} else {
		book.add(me)
	}
	return choice, nil
}

func (r Request) solveGuess(ctx context.Context, known []claim) (Choice, error) {
	bindings, basis := r.guess(ctx, known)
	choice, err := r.solve(ctx, bindings)
	choice.basis = basis
	if err == nil && basis != namedMapping && r.Options.GPUsPerRank == 0 {
		choice.dealNearestFirst()
	}
	return choice, err
}

// dealNearestFirst deals the ports of the seats like the task's anew, so that
// the far ones go to the last. The first tasks of a socket cannot tell whether
// all others follow them there or fill the next, and so must not leave it.
func (c Choice) dealNearestFirst() {
	var like []*placement.Seat
	var offers []placement.Seat
	for i := range c.Layout.Seats {
		if seat := &c.Layout.Seats[i]; c.isLike(seat) {
			like, offers = append(like, seat), append(offers, *seat)
		}
	}
	farthest := func(seat placement.Seat) float64 {
		if len(seat.Ports) == 0 {
			return 0
		}
		return seat.Verdicts[seat.Ports[len(seat.Ports)-1]].Distance.OrFarthest()
	}
	slices.SortStableFunc(offers, func(a, b placement.Seat) int { return cmp.Compare(farthest(a), farthest(b)) })
	for i, seat := range like {
		seat.Ports, seat.Verdicts = offers[i].Ports, offers[i].Verdicts
	}
}

// isLike reports whether a seat is as far from every port as the task's.
func (c Choice) isLike(seat *placement.Seat) bool {
	return slices.EqualFunc(seat.Verdicts, c.Seat.Verdicts, func(a, b placement.Verdict) bool { return a.Distance == b.Distance })
}

func (r Request) solve(ctx context.Context, bindings []cpuset.Set) (Choice, error) {
	shape := mapping.ShapeOf(r.Node, cpuset.Union(append(slices.Clip(bindings), r.allowed)...), bindings)
	hosts := []string{r.Host}
	if r.Size != r.LocalSize {
		// A like host stands for the others, so that ports are chosen to reach them.
		hosts = append(hosts, "its-peers")
	}
	mapped := &mapping.Result{Spec: mapping.Spec{Ranks: len(hosts) * r.LocalSize}, Shapes: []mapping.Shape{shape}}
	for i, host := range hosts {
		mapped.Hosts = append(mapped.Hosts, mapping.Placement{Host: host, Ranks: mapping.Ranks{{First: i * r.LocalSize, Count: r.LocalSize, Stride: 1}}})
	}
	plan, err := placement.SolveMapped(ctx, mapped, r.Options)
	if err != nil {
		return Choice{}, err
	}
	layout := &plan.Layouts[0]
	return Choice{Plan: plan, Layout: layout, Seat: &layout.Seats[r.Local]}, nil
}

// uses numbers what a seat takes: its ports, and after all ports its GPUs.
func (c Choice) uses(seat *placement.Seat) cpuset.Set {
	numbers := slices.Clone(seat.Ports)
	for _, gpu := range seat.GPUs {
		numbers = append(numbers, len(c.Layout.Unusable)+gpu)
	}
	return cpuset.Of(numbers...)
}

// freeSeat returns the task's own seat while the tasks follow a pattern and all
// like it have taken theirs. Otherwise it returns the like seat whose ports
// are the least busy, of those that the plan still has room on if there are any.
func (c Choice) freeSeat(others []claim) *placement.Seat {
	strayed := func(other claim) bool {
		seat := &c.Layout.Seats[other.local]
		return c.isLike(seat) && !other.uses.Equal(c.uses(seat))
	}
	if c.basis != noPattern && !slices.ContainsFunc(others, strayed) {
		return c.Seat
	}
	// room counts like tasks only, so that none takes what the plan keeps for another socket.
	room, taken := map[int]int{}, map[int]int{}
	for i := range c.Layout.Seats {
		if seat := &c.Layout.Seats[i]; c.isLike(seat) {
			for number := range c.uses(seat).All() {
				room[number]++
			}
		}
	}
	for _, other := range others {
		for number := range other.uses.All() {
			if taken[number]++; c.isLike(&c.Layout.Seats[other.local]) {
				room[number]--
			}
		}
	}
	crowding := func(seat *placement.Seat) (excess, load int) {
		for number := range c.uses(seat).All() {
			excess, load = max(excess, 1-room[number]), max(load, taken[number])
		}
		return excess, load
	}
	best := c.Seat
	leastExcess, leastLoad := crowding(best)
	for i := range c.Layout.Seats {
		seat := &c.Layout.Seats[i]
		if excess, load := crowding(seat); c.isLike(seat) && cmp.Or(excess-leastExcess, load-leastLoad) < 0 {
			best, leastExcess, leastLoad = seat, excess, load
		}
	}
	return &placement.Seat{Binding: c.Seat.Binding, Ports: best.Ports, GPUs: best.GPUs, Verdicts: best.Verdicts}
}
