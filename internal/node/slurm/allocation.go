package slurm

import (
	"cmp"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Allocation is what Slurm has given the job that a command runs in.
type Allocation struct {
	Job cluster.JobID
	// Hosts has a slot for each task.
	Hosts []mapping.Host
	// CPUs counts the job's CPUs on each host. It is empty if Slurm does not say.
	CPUs        map[string]int
	CPUsPerTask int
}

// ReadAllocation returns nil outside an allocation.
func ReadAllocation(getenv func(string) string) (*Allocation, error) {
	list := cmp.Or(getenv("SLURM_JOB_NODELIST"), getenv("SLURM_NODELIST"))
	if list == "" {
		return nil, nil
	}
	wrong := func(name, what string) error {
		return fault.BadInput.Errorf("%s is %.40q, which is no %s; correct it, or unset SLURM_JOB_NODELIST and SLURM_NODELIST to plan without Slurm", name, getenv(name), what)
	}
	hosts, err := hostlist.Expand(list)
	if err != nil || len(hosts) == 0 {
		return nil, wrong("SLURM_JOB_NODELIST", "list of hosts")
	}
	a := &Allocation{CPUs: map[string]int{}}
	a.Job, _ = parseJobID(getenv("SLURM_JOB_ID")) // needed only on a partly allocated node
	if a.CPUsPerTask, err = strconv.Atoi(cmp.Or(getenv("SLURM_CPUS_PER_TASK"), "1")); err != nil || a.CPUsPerTask < 1 || a.CPUsPerTask > cpuset.MaxCPUs {
		return nil, wrong("SLURM_CPUS_PER_TASK", "count")
	}
	cpus, tasks := counts(getenv("SLURM_JOB_CPUS_PER_NODE"), len(hosts)), counts(getenv("SLURM_TASKS_PER_NODE"), len(hosts))
	switch {
	case cpus == nil && getenv("SLURM_JOB_CPUS_PER_NODE") != "":
		return nil, wrong("SLURM_JOB_CPUS_PER_NODE", "count for each host")
	case cpus != nil && stepNumber(getenv("SLURM_STEP_ID")) >= 0 && getenv("SLURM_TASKS_PER_NODE") == "1":
		// In the shell of srun --pty, the task counts are those of the shell.
		tasks = nil
	case tasks == nil && getenv("SLURM_TASKS_PER_NODE") != "" && (cpus == nil || getenv("SLURM_STEP_ID") == ""):
		return nil, wrong("SLURM_TASKS_PER_NODE", "count for each host")
	}
	for i, name := range hosts {
		host := mapping.Host{Name: name}
		if cpus != nil {
			a.CPUs[name], host.Slots = cpus[i], max(1, cpus[i]/a.CPUsPerTask)
		}
		if tasks != nil {
			host.Slots = tasks[i]
		}
		if tasks == nil || tasks[i] > 0 {
			a.Hosts = append(a.Hosts, host)
		}
	}
	if len(a.Hosts) == 0 {
		return nil, wrong("SLURM_TASKS_PER_NODE", "count for each host")
	}
	return a, nil
}

// counts expands a list such as 2(x3),1. It is nil unless that gives so many.
func counts(list string, hosts int) []int {
	if all := rank.Counts(list); len(all) == hosts {
		return all
	}
	return nil
}

// Fit completes a job that names no mapping, so that each task has the CPUs that Slurm set aside for it.
func (a *Allocation) Fit(spec mapping.Spec, hosts []mapping.Host, nodes []*topology.Node) mapping.Spec {
	if spec.MapBy.Object != mapping.Default || spec.MapBy.CoresPerRank > 0 || spec.BindTo.Object != mapping.Default {
		return spec
	}
	// The cores and threads that a task can have, on the most crowded host.
	cores, threads := a.CPUsPerTask, a.CPUsPerTask
	for i, host := range hosts {
		cpus := mapping.Visible(nodes[i], host.CPUs)
		if !spec.CPUSet.IsEmpty() {
			cpus = cpus.Intersect(spec.CPUSet)
		}
		if tasks := min(host.Slots, cmp.Or(spec.Ranks, host.Slots)); tasks > 0 {
			cores = min(cores, nodes[i].CoresIn(cpus)/tasks)
			threads = min(threads, cpus.Len()/tasks)
		}
	}
	perCore := nodes[0].Cores[0].Len()
	switch {
	case threads == 0:
		spec.BindTo.Object = mapping.None
	case cores*perCore < threads:
		spec.MapBy.Object, spec.MapBy.CoresPerRank, spec.BindTo.Object = mapping.Slot, threads, mapping.HWThread
	case a.CPUsPerTask > 1:
		spec.MapBy.Object, spec.MapBy.CoresPerRank, spec.BindTo.Object = mapping.Slot, cores, mapping.Core
	}
	return spec
}
