package placement

import (
	"context"
	"slices"
)

const (
	// WorthwhileGain is the rise in the predicted worst share that pays for leaving the socket or for more ports.
	WorthwhileGain = 0.10
	// mostAutoPorts bounds the planner's own choice, as each port costs queue pairs and registered memory.
	mostAutoPorts = 4
)

// choose solves every host under the one candidate that is best for the whole
// job, which runs at its slowest rank.
func (p *Plan) choose(ctx context.Context, hosts []*host) ([]trial, error) {
	if p.Network == "" {
		return make([]trial, len(hosts)), nil
	}
	kept, err := p.bestTrials(ctx, hosts)
	if err != nil {
		return nil, err
	}
	for _, t := range kept {
		for _, group := range t.groups {
			p.PortsPerRank = max(p.PortsPerRank, len(group.Ports))
		}
	}
	return kept, nil
}

func (p *Plan) bestTrials(ctx context.Context, hosts []*host) ([]trial, error) {
	if p.Options.PortsPerRank == 0 && slices.ContainsFunc(hosts, func(h *host) bool { return len(p.refusing(h.node, h.unusable)) > 0 }) {
		trials := make([]trial, len(hosts))
		for i, h := range hosts {
			trials[i] = h.everyPortForAll()
		}
		return trials, nil
	}
	job := newContest(hosts)
	kept, err := job.pick(ctx, p.candidates(), 0)
	if err != nil || p.Options.Policy != Auto {
		return kept, err
	}
	return job.keepUpWithLibrary(ctx, p.candidates(), kept)
}

// candidates lists the ways to plan the job, the cheapest first. All are tried:
// two ports may gain nothing where three do.
func (p *Plan) candidates() []candidate {
	planes := len(p.Fabrics)
	candidates := []candidate{{ports: max(p.Options.PortsPerRank, planes)}}
	if p.Options.PortsPerRank == 0 {
		for ports := planes + 1; ports <= min(mostAutoPorts, p.libraryLimit()); ports++ {
			candidates = append(candidates, candidate{ports: ports})
		}
	}
	if p.Options.Policy == Auto {
		for _, c := range slices.Clone(candidates) {
			candidates = append(candidates, candidate{ports: c.ports, offSocket: true})
		}
	}
	return candidates
}
