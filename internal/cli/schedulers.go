package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/node/scheduler"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// readAllocation returns what Slurm has given this job, or else the hosts that another scheduler has.
// Flux comes first, as it may run inside the others' jobs. Some sites set PBS's variables in Slurm's.
func readAllocation(ctx context.Context) (bySlurm *slurm.Allocation, byOther []mapping.Host, err error) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	if byOther, err = scheduler.FluxHosts(ctx, os.Getenv); byOther != nil || err != nil {
		return nil, byOther, err
	}
	if bySlurm, err = slurm.ReadAllocation(os.Getenv); bySlurm != nil || err != nil {
		return bySlurm, nil, err
	}
	byOther, err = scheduler.Hosts(os.Getenv)
	return nil, byOther, err
}

// planOnGiven plans in a job of PBS, LSF, Grid Engine or Flux. As for mpirun, hosts that the flags name choose among the given.
func (p *planFlags) planOnGiven(cmd *cobra.Command, job placement.Job, given []mapping.Host) (plan *placement.Plan, err error) {
	hosts := given
	if len(job.Hosts) > 0 {
		hosts = job.Hosts
		var index topology.HostIndex[*mapping.Host]
		for i := range given {
			index.Add(given[i].Name, &given[i])
		}
		for i, host := range hosts {
			if found := index.Find(host.Name); len(found) == 1 {
				hosts[i].CPUs = found[0].CPUs
				if host.Slots == 0 {
					hosts[i].Slots = found[0].Slots
				}
			}
		}
	}
	if p.source.isLive() && given[0].CPUs.IsEmpty() && slices.ContainsFunc(given, func(h mapping.Host) bool { return isThisHost(h.Name) }) {
		if err := confineLikeThisProcess(hosts); err != nil {
			if job.Mapping, err = withUnknownCPUs(cmd, job.Mapping, err); err != nil {
				return nil, err
			}
		}
	}
	plan, err = p.planInAllocation(cmd, job, &slurm.Allocation{Hosts: given, CPUsPerTask: 1})
	p.partial = slices.ContainsFunc(hosts, func(h mapping.Host) bool { return !h.CPUs.IsEmpty() })
	return plan, err
}

// confineLikeThisProcess gives hosts the CPUs that the scheduler has left this process. If it has only some
// of the cores, the job shares its hosts, and nothing tells which it has of the others.
func confineLikeThisProcess(hosts []mapping.Host) error {
	own, errOwn := rank.Affinity()
	here, errHere := readRoot("/")
	if err := errors.Join(errOwn, errHere); err != nil || own.Covers(here.Node.CPUs()) {
		return err
	}
	shared := slices.ContainsFunc(here.Node.Cores, func(core cpuset.Set) bool { return !own.Intersects(core) })
	if shared && slices.ContainsFunc(hosts, func(h mapping.Host) bool { return !isThisHost(h.Name) }) {
		return errors.New("it has CPUs " + own.String() + " of this host, and the scheduler does not say which of the others")
	}
	for i := range hosts {
		hosts[i].CPUs = own
	}
	return nil
}
