package launch

import (
	"slices"
	"strconv"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// OnEachHost returns the launcher's arguments that, put before a command, run it once on each
// host, unbound. Rank i runs on hosts[i]. options are the user's own. The hosts need no railyard.
func OnEachHost(hosts []string, library Library, options []string, start Start) (args []string, err error) {
	plan := &placement.Plan{Mapping: mapping.Spec{Ranks: len(hosts)}, Layouts: []placement.Layout{{Seats: make([]placement.Seat, 1)}}}
	for rank, host := range hosts {
		plan.Hosts = append(plan.Hosts, mapping.Placement{Host: host, Ranks: mapping.Ranks{}.Append(rank)})
	}
	l := &launch{Job: Job{Plan: plan, Settings: Settings{Library: library}}, environment: &Environment{}}
	if l.sortedOptions, err = l.sortOptions(options, start.Srun); err != nil {
		return nil, err
	}
	if args, err = l.placing(start); err != nil || start.Srun {
		return args, err
	}
	return slices.Concat(args, []string{"-np", strconv.Itoa(len(hosts))}, l.local), nil
}
