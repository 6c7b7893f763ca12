package slurm

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/program"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Confine sets the CPUs of each host that the job has only a part of, and
// reports whether there is one. Only then does it ask Slurm. nodes[i] is the hardware of hosts[i].
func (a *Allocation) Confine(ctx context.Context, hosts []mapping.Host, nodes []*topology.Node) (partial bool, err error) {
	var given map[string]givenOnHost
	for i, name := range a.slurmNames(hosts) {
		if count, allocated := a.CPUs[name]; !allocated || count >= nodes[i].CPUs().Len() {
			continue
		}
		if given == nil {
			if given, err = a.askGiven(ctx); err != nil {
				return true, err
			}
		}
		if hosts[i].CPUs = linuxCPUs(nodes[i], given[name].cpuIDs); hosts[i].CPUs.IsEmpty() {
			return true, fault.NotFound.Errorf("scontrol shows no CPUs of job %d on %s", a.Job, name)
		}
		partial = partial || !hosts[i].CPUs.Covers(nodes[i].CPUs())
	}
	return partial, nil
}

// slurmNames returns what Slurm calls each host, which may be with a domain or without. One outside the job keeps its name.
func (a *Allocation) slurmNames(hosts []mapping.Host) []string {
	var index topology.HostIndex[string]
	for _, host := range a.Hosts {
		index.Add(host.Name, host.Name)
	}
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.Name
		if found := index.Find(host.Name); len(found) == 1 {
			names[i] = found[0]
		}
	}
	return names
}

// givenOnHost is the CPUs and GPUs that a job has on one host, in Slurm's numbers.
type givenOnHost struct{ cpuIDs, gpus cpuset.Set }

func (a *Allocation) askGiven(ctx context.Context) (map[string]givenOnHost, error) {
	if a.Job == 0 {
		return nil, fault.BadInput.Errorf("SLURM_JOB_ID names no job")
	}
	shown, err := scontrol(ctx, "--details", "show", "job", strconv.FormatUint(uint64(a.Job), 10))
	return parseGiven(shown, a.Job), err
}

func scontrol(ctx context.Context, args ...string) (string, error) {
	out, err := program.Run(ctx, "", "scontrol", args...)
	if out.Stderr != "" && err != nil {
		err = fmt.Errorf("%w: %.200s", err, strings.Join(strings.Fields(out.Stderr), " "))
	}
	if err != nil {
		return "", fmt.Errorf("scontrol: %w", err)
	}
	return out.Stdout, nil
}

// parseGiven reads the lines like "Nodes=a,b CPU_IDs=0-1 Mem=0 GRES=gpu:2(IDX:2-3)" of one job. For an array or a heterogeneous job, scontrol shows others too.
func parseGiven(text string, job cluster.JobID) map[string]givenOnHost {
	given := map[string]givenOnHost{}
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
		gpus := parseGPUIndexes(line)
		for _, host := range hosts {
			given[host] = givenOnHost{cpus, gpus}
		}
	}
	return given
}

// linuxCPUs translates Slurm's CPU_IDs, which count the threads of each core in
// turn, in hwloc's order of cores. Like slurmd, it wraps round on a node that is configured too large.
func linuxCPUs(node *topology.Node, ids cpuset.Set) cpuset.Set {
	order := node.Threads()
	return cpuset.Of(lists.Map(ids.Slice(), func(id int) int { return order[id%len(order)] })...)
}
