package slurm

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/program"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Confine sets the CPUs of each host that the job has only a part of, and
// reports whether there is one. Only then does it ask Slurm. nodes[i] is the hardware of hosts[i].
func (a *Allocation) Confine(ctx context.Context, hosts []mapping.Host, nodes []*topology.Node) (partial bool, err error) {
	var ids map[string]cpuset.Set
	var slurmNames topology.HostIndex[string]
	for name := range a.CPUs {
		slurmNames.Add(name, name)
	}
	for i, host := range hosts {
		if found := slurmNames.Find(host.Name); len(found) == 1 {
			host.Name = found[0]
		}
		if count, allocated := a.CPUs[host.Name]; !allocated || count >= nodes[i].CPUs().Len() {
			continue
		}
		if ids == nil {
			if ids, err = a.askCPUIDs(ctx); err != nil {
				return true, err
			}
		}
		if hosts[i].CPUs = linuxCPUs(nodes[i], ids[host.Name]); hosts[i].CPUs.IsEmpty() {
			return true, fault.NotFound.Errorf("scontrol shows no CPUs of job %d on %s", a.Job, host.Name)
		}
		partial = partial || !hosts[i].CPUs.Covers(nodes[i].CPUs())
	}
	return partial, nil
}

func (a *Allocation) askCPUIDs(ctx context.Context) (map[string]cpuset.Set, error) {
	if a.Job == 0 {
		return nil, fault.BadInput.Errorf("SLURM_JOB_ID names no job")
	}
	out, err := program.Run(ctx, "", "scontrol", "--details", "show", "job", strconv.FormatUint(uint64(a.Job), 10))
	if out.Stderr != "" && err != nil {
		err = fmt.Errorf("%w: %.200s", err, strings.Join(strings.Fields(out.Stderr), " "))
	}
	if err != nil {
		return nil, fmt.Errorf("scontrol: %w", err)
	}
	return parseCPUIDs(out.Stdout, a.Job), nil
}

// parseCPUIDs reads the lines like "Nodes=a,b CPU_IDs=0-1" of one job. For an array or a heterogeneous job, scontrol shows others too.
func parseCPUIDs(text string, job registry.JobID) map[string]cpuset.Set {
	ids := map[string]cpuset.Set{}
	ours := true
	for line := range strings.Lines(text) {
		fields := append(strings.Fields(line), "", "")
		if id, starts := strings.CutPrefix(fields[0], "JobId="); starts {
			number, _ := parseJobID(id)
			ours = number == job
		}
		list, hasHosts := strings.CutPrefix(fields[0], "Nodes=")
		numbers, hasIDs := strings.CutPrefix(fields[1], "CPU_IDs=")
		if !ours || !hasHosts || !hasIDs {
			continue
		}
		// A host that cannot be read is missed by the caller.
		hosts, _ := hostlist.Expand(list)
		cpus, _ := cpuset.Parse(numbers)
		for _, host := range hosts {
			ids[host] = cpus
		}
	}
	return ids
}

// linuxCPUs translates Slurm's CPU_IDs, which count the threads of each core in
// turn, in hwloc's order of cores. Like slurmd, it wraps round on a node that is configured too large.
func linuxCPUs(node *topology.Node, ids cpuset.Set) cpuset.Set {
	order := node.Threads()
	var cpus []int
	for id := range ids.All() {
		cpus = append(cpus, order[id%len(order)])
	}
	return cpuset.Of(cpus...)
}
