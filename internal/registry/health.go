package registry

import (
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/linkhealth"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// problemsAfter returns the problems to keep with a new machine. A registration by hand accepts the host as it is.
func problemsAfter(current *Record, machine *topology.Machine, agent Agent, now time.Time) []topology.LinkProblem {
	switch {
	case agent == (Agent{}):
		return nil
	case current == nil:
		return linkhealth.Follow(nil, nil, machine, now)
	}
	return linkhealth.Follow(current.Topology, current.Problems, machine, now)
}

// checkedBoard takes for unknown what does not fit, as an odd board is no reason to refuse the hardware.
func checkedBoard(machine *topology.Machine) topology.Board {
	board := topology.Board{Product: topology.Label(machine.Board.Product), BIOS: topology.Label(machine.Board.BIOS)}
	if len(machine.Board.Memory) == len(machine.Node.NUMA) {
		board.Memory = slices.Clone(machine.Board.Memory)
	}
	return board
}

// maxUnmatched bounds what a list repeats for each host.
const maxUnmatched = 10

// addClusterFindings adds what shows only among all the hosts.
func (reg *Registry) addClusterFindings(hosts []topology.Host) {
	linkhealth.AddSlowLinks(hosts)
	unmatched := reg.Site.Unmatched(hosts, true)
	for i := range hosts {
		hosts[i].UnmatchedRules = unmatched[:min(len(unmatched), maxUnmatched)]
	}
}
