package placement

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// The objective: a candidate's score is the mean, over the remote factors, of the share of the job's
// slowest rank, less extraPortCost for each port after the first. The best score wins among the
// candidates that keep libraryFloor of the library's own share at every factor.
const (
	libraryFloor = 0.95
	// extraPortCost stands for a port's queue pairs and registered memory, and for the
	// small messages that a library sends through only one of a rank's ports.
	extraPortCost = 0.02
	// mostAutoPorts bounds the planner's own choice.
	mostAutoPorts = 8
)

// shares holds the slowest rank's share at each remote factor.
type shares [3]float64

// remoteFactors returns the costs of crossing sockets that a host is scored at: the one that
// the job or the site file gives, or else the whole range of published figures.
func (o Options) remoteFactors() [3]float64 {
	if o.RemoteFactor != 0 {
		return [3]float64{o.RemoteFactor, o.RemoteFactor, o.RemoteFactor}
	}
	return [3]float64{1, DefaultRemoteFactor, 0.5}
}

// lower lowers each share to the other's, and reports whether any fell.
func (s *shares) lower(other shares) (fell bool) {
	for i := range s {
		fell = fell || assign.Exceeds(s[i], other[i])
		s[i] = min(s[i], other[i])
	}
	return fell
}

// candidate is one way to plan a job.
type candidate struct {
	// ports is how many each rank gets.
	ports int
	// offSocket lets a rank have the ports of any socket.
	offSocket bool
	// balancedAt is the position, among a host's remoteFactors, of the one at which its ports' loads are evened out.
	balancedAt int
	// asUCX gives each rank the ports that UCX would take by itself.
	asUCX bool
}

// candidates lists the ways to plan the job. Of two with one score, the earlier wins.
func (j *jobPlanner) candidates(hosts []*hostProblem) []candidate {
	fewest, most := max(len(j.Fabrics), j.Options.PortsPerRank), j.Options.PortsPerRank
	for _, h := range hosts {
		if j.Options.PortsPerRank == 0 {
			most = max(most, min(len(h.usable()), mostAutoPorts, j.LibraryLimit()))
		}
	}
	const highest, middle = 0, 1
	balances := []int{middle}
	if slices.ContainsFunc(hosts, func(h *hostProblem) bool { return h.options.RemoteFactor == 0 }) {
		balances = append(balances, highest)
	}
	var candidates []candidate
	for ports := fewest; ports <= max(fewest, most); ports++ {
		candidates = append(candidates, candidate{ports: ports, balancedAt: middle})
		if j.Options.Policy == Auto {
			for _, at := range balances {
				candidates = append(candidates, candidate{ports: ports, offSocket: true, balancedAt: at})
			}
		}
	}
	if j.Options.Policy == Auto && j.Options.PortsPerRank == 0 && j.LibraryLimit() >= ucxRails {
		candidates = append(candidates, candidate{ports: max(fewest, ucxRails), asUCX: true})
	}
	return candidates
}

// attempt is a candidate that is solved for some of the hosts.
type attempt struct {
	candidate
	// bound is what the job gets if no further host is slower.
	bound shares
	// solutions holds the hosts that are solved.
	solutions map[*hostProblem][]assign.Group
	// next is a position in the hosts, before which all are solved.
	next int
}

func (a *attempt) score() float64 {
	return (a.bound[0] + a.bound[1] + a.bound[2]) * (1 - extraPortCost*float64(a.ports-1))
}

func (a *attempt) keepsUpWith(library shares) bool {
	for i := range library {
		if assign.Exceeds(libraryFloor*library[i], a.bound[i]) {
			return false
		}
	}
	return true
}

// beats compares two attempts. Under a policy or a port count that leaves none to keep up, the score alone decides.
func (a *attempt) beats(other *attempt, library shares) bool {
	if keepsUp := a.keepsUpWith(library); keepsUp != other.keepsUpWith(library) {
		return keepsUp
	}
	return assign.Exceeds(a.score(), other.score())
}

// choosePorts solves every host under the one candidate that is best for the whole job.
//
// Solving a host can only lower a candidate's score. So it is enough to work on whichever candidate
// leads, until one is solved for all hosts and still leads. The others have then cost a few hosts each.
func (j *jobPlanner) choosePorts(ctx context.Context, hosts []*hostProblem) (map[*hostProblem][]assign.Group, error) {
	library, hosts := slowestFirst(hosts)
	var attempts []*attempt
	for _, c := range j.candidates(hosts) {
		attempts = append(attempts, &attempt{candidate: c, bound: hosts[0].ceiling(c), solutions: map[*hostProblem][]assign.Group{}})
	}
	// A host that held one candidate back is likely to hold the next back too.
	var bottlenecks []*hostProblem
	for {
		leader := attempts[0]
		for _, a := range attempts[1:] {
			if a.beats(leader, library) {
				leader = a
			}
		}
		h := leader.nextHost(bottlenecks, hosts)
		if h == nil {
			return leader.solutions, nil
		}
		groups, err := h.solve(ctx, leader.candidate)
		if err != nil {
			return nil, err
		}
		leader.solutions[h] = groups
		if leader.bound.lower(h.shares(groups)) {
			const remembered = 8
			bottlenecks = append([]*hostProblem{h}, bottlenecks[:min(len(bottlenecks), remembered)]...)
		}
	}
}

// nextHost returns a host that the attempt has yet to solve, or nil.
func (a *attempt) nextHost(first, all []*hostProblem) *hostProblem {
	for _, h := range first {
		if a.solutions[h] == nil {
			return h
		}
	}
	for ; a.next < len(all); a.next++ {
		if a.solutions[all[a.next]] == nil {
			return all[a.next]
		}
	}
	return nil
}

// slowestFirst returns the job's shares without a plan, and the hosts in order of theirs.
func slowestFirst(hosts []*hostProblem) (library shares, sorted []*hostProblem) {
	library = shares{math.Inf(1), math.Inf(1), math.Inf(1)}
	own := make(map[*hostProblem]float64, len(hosts))
	for _, h := range hosts {
		shares := h.shares(h.unplanned())
		library.lower(shares)
		own[h] = shares[1]
	}
	return library, slices.SortedStableFunc(slices.Values(hosts), func(a, b *hostProblem) int { return cmp.Compare(own[a], own[b]) })
}
