package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// allocationTimeout is how long a job, whose time is paid for, waits for a server that it can do without.
const allocationTimeout = 10 * time.Second

// planInAllocation takes from the scheduler what the flags leave open. With no source
// named it uses the hooks' settings, and goes on without a server that fails it.
func (p *planFlags) planInAllocation(cmd *cobra.Command, job placement.Job, allocation *slurm.Allocation) (*placement.Plan, error) {
	source := &p.source
	if !source.isLive() || source.server != "" {
		return p.planAllocated(cmd, job, allocation)
	}
	node, err := new(spoolFlags).node(slurmHost())
	if err != nil {
		cmdline.Tell(cmd, "note: going on without the hooks' settings: %v", err)
		return p.planAllocated(cmd, job, allocation)
	}
	serverIsAway := false
	if source.remote() && source.site == "" {
		given := source.timeout
		source.timeout = cmp.Or(given, allocationTimeout)
		plan, err := p.planAllocated(cmd, job, allocation)
		which := "each host that the server does not know"
		if serverIsAway = source.opened == nil || errors.Is(err, fault.Unavailable) || errors.Is(err, fault.Denied); serverIsAway {
			which = "every host"
		} else if !errors.Is(err, fault.NotFound) || len(job.Hosts) > 0 {
			return plan, err
		}
		source.timeout = given
		cmdline.Tell(cmd, "note: taking %s to be like this one: %v", which, err)
	} else if !source.remote() && os.Getenv("SLURMD_NODENAME") == "" && !slices.ContainsFunc(allocation.Hosts, func(h mapping.Host) bool { return topology.SameHost(h.Name, node.Host) }) {
		cmdline.Tell(cmd, "note: taking the job's hosts to be like %s, which is none of them; if they are not, name a server, or plan in the batch script", node.Host)
	}
	machine, err := node.Read()
	if err != nil {
		return nil, err
	}
	here, now := &topology.Machine{Node: node.Decided(machine.Node)}, time.Now()
	hosts := func(host string) (*topology.Machine, time.Time, error) {
		if topology.SameHost(host, node.Host) {
			return here, now, nil
		}
		return machine, now, nil
	}
	if !serverIsAway {
		hosts = source.withSiteServer(cmd, hosts)
	}
	if err := source.use(hosts); err != nil {
		return nil, err
	}
	return p.planAllocated(cmd, job, allocation)
}

func (p *planFlags) planAllocated(cmd *cobra.Command, job placement.Job, allocation *slurm.Allocation) (*placement.Plan, error) {
	own := len(job.Hosts) == 0
	if own {
		job.Hosts = allocation.Hosts
	}
	job.Hosts = slices.Clone(job.Hosts)
	p.job.limitSlots(job)
	nodes, err := p.source.hardware(cmd, job.Hosts)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), defaultTimeout)
	defer cancel()
	if p.partial, err = allocation.Confine(ctx, job.Hosts, nodes); err != nil {
		if job.Mapping, err = withUnknownCPUs(cmd, job.Mapping, err); err != nil {
			return nil, err
		}
	}
	if job.UsesGPUs() {
		here, err := p.source.givenGPUs(allocation.Hosts)
		if err != nil && allocation.Job == 0 {
			return nil, err
		}
		if err := allocation.ConfineGPUs(ctx, job.Hosts, nodes, here); err != nil {
			if allocation.Job == 0 { // there is no Slurm to ask
				err = dialect.Conflict{Err: fault.Unsatisfiable.Errorf(
					"the job has only GPUs %s of this host, and nothing says which of the others; ask for whole hosts", here.Numbers)}
			}
			return nil, err
		}
	} else if own {
		job.Mapping = allocation.Fit(job.Mapping, job.Hosts, nodes)
	}
	return p.source.plan(cmd, job)
}

// givenGPUs returns the GPUs that this process may hand to ranks on this host. The
// GPUs' device files are looked at only if this host is one of the job's.
func (s *sourceFlags) givenGPUs(hosts []mapping.Host) (mapping.GivenGPUs, error) {
	root, node := "", new(topology.Node)
	if s.topology == "" && slices.ContainsFunc(hosts, func(h mapping.Host) bool { return isThisHost(h.Name) }) {
		// Where the hardware cannot be read, as on a laptop, the variables are all there is.
		if here, err := readRoot(s.rootDir()); err == nil {
			root, node = s.rootDir(), here.Node
		}
	}
	given, known := rank.GivenGPUs(os.Getenv, root, node)
	if !known {
		return given, dialect.Conflict{Err: fault.Unsatisfiable.Errorf(
			"cannot tell which of this host's GPUs CUDA_VISIBLE_DEVICES or its like leaves the job; name whole GPUs by number there")}
	}
	return given, nil
}

// withUnknownCPUs leaves the ranks unbound, or refuses a binding that was asked for, as the CPUs may be another job's.
func withUnknownCPUs(cmd *cobra.Command, spec mapping.Spec, why error) (mapping.Spec, error) {
	switch {
	case !spec.CPUSet.IsEmpty() || spec.Rankfile != nil || spec.BindTo.Object == mapping.None:
	case spec.BindTo.Object != mapping.Default || spec.MapBy.CoresPerRank > 0:
		return spec, dialect.Conflict{Err: fault.Unsatisfiable.Errorf(
			"cannot bind ranks, as it is unknown which CPUs the job has (%v); name them with --cpu-set, or use --bind-to none", why)}
	default:
		spec.BindTo.Object = mapping.None
		cmdline.Tell(cmd, "warning: the ranks are left unbound, as it is unknown which CPUs the job has (%v)", why)
	}
	return spec, nil
}
