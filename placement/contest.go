package placement

import (
	"context"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/placement/internal/assign"
)

// contest compares candidates over all the hosts of a job.
type contest struct {
	hosts []*host
	// scale turns each host's shares into Gb/s. A host that knows no speed
	// counts its cards as equal to the fastest of the other hosts'.
	scale []float64
}

func newContest(hosts []*host) contest {
	fastest := 1.0
	for _, h := range hosts {
		fastest = max(fastest, h.speeds.fastest)
	}
	job := contest{hosts: hosts, scale: slices.Repeat([]float64{1}, len(hosts))}
	for i, h := range hosts {
		if !h.speeds.known {
			job.scale[i] = fastest
		}
	}
	return job
}

// slowest returns the job's worst share, given each host's outcome.
func (job contest) slowest(outcome func(i int, h *host) assign.Outcome) float64 {
	worst := math.Inf(1)
	for i, h := range job.hosts {
		worst = min(worst, outcome(i, h).Share*job.scale[i])
	}
	return worst
}

func (job contest) worstShare(trials []trial) float64 {
	return job.slowest(func(i int, _ *host) assign.Outcome { return trials[i].outcome })
}

// pick returns the trials of the last candidate that beats the one kept before it: by
// WorthwhileGain, or by reaching a floor that the other is under.
func (job contest) pick(ctx context.Context, candidates []candidate, floor float64) ([]trial, error) {
	winner := candidates[0]
	kept, err := job.run(ctx, winner, 0)
	for _, c := range candidates[1:] {
		if err != nil {
			break
		}
		share := job.worstShare(kept)
		toBeat := share * (1 + WorthwhileGain)
		if assign.Exceeds(floor, share) {
			toBeat = min(toBeat, floor)
		}
		var trials []trial
		if trials, err = job.run(ctx, c, toBeat); trials != nil && (c.ports <= winner.ports || assign.Exceeds(floor, share) || !job.losesWithoutRemoteCost(trials, kept)) {
			kept, winner = trials, c
		}
	}
	if err == nil && winner.offSocket {
		err = job.stayHome(ctx, winner, kept)
	}
	return kept, err
}

// losesWithoutRemoteCost reports whether the trials are slower than the kept ones where crossing sockets
// costs nothing. More ports that only tilt the load towards the near cards gain by a guess, and
// lose for sure with small messages, which a rank sends through one port.
func (job contest) losesWithoutRemoteCost(trials, kept []trial) bool {
	free := func(trials []trial) float64 {
		return job.slowest(func(i int, h *host) assign.Outcome { return h.withRemoteFactor(1).Evaluate(trials[i].groups) })
	}
	return assign.Exceeds(free(kept), free(trials))
}

// run solves every host, or returns nil as soon as one is sure to stay under toBeat.
func (job contest) run(ctx context.Context, c candidate, toBeat float64) ([]trial, error) {
	for i, h := range job.hosts {
		if toBeat > 0 && assign.Exceeds(toBeat, h.ceiling(c)*job.scale[i]) {
			return nil, nil
		}
	}
	trials := make([]trial, len(job.hosts))
	for i, h := range job.hosts {
		var err error
		if trials[i], err = h.try(ctx, c); err != nil || assign.Exceeds(toBeat, trials[i].outcome.Share*job.scale[i]) {
			return nil, err
		}
	}
	return trials, nil
}

// stayHome puts back on their sockets the hosts that keep up with the job's slowest rank there.
func (job contest) stayHome(ctx context.Context, winner candidate, trials []trial) error {
	worst := job.worstShare(trials)
	for i, h := range job.hosts {
		home, err := h.try(ctx, candidate{ports: winner.ports, alike: winner.alike})
		if err != nil {
			return err
		}
		if !assign.Exceeds(worst, home.outcome.Share*job.scale[i]) {
			trials[i] = home
		}
	}
	return nil
}
