package slurm

import (
	"context"
	"regexp"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// ConfineGPUs sets the GPUs that the job has on each host. here is what the variables say of this host's; see rank.GivenGPUs.
// It asks Slurm unless those settle it, as they do for a job on one host. nodes[i] is the hardware of hosts[i].
func (a *Allocation) ConfineGPUs(ctx context.Context, hosts []mapping.Host, nodes []*topology.Node, here mapping.GivenGPUs) error {
	names := a.slurmNames(hosts)
	if len(a.Hosts) == 1 && len(hosts) == 1 && names[0] == a.Hosts[0].Name && !here.Numbers.IsEmpty() {
		hosts[0].GPUs = here
		return nil
	}
	given, err := a.askGiven(ctx)
	if err != nil && (here.Numbers.IsEmpty() || here.Numbers.Len() == len(nodes[0].ComputeGPUs())) {
		// Nothing says that the job lacks any.
		return nil
	}
	renumbered := here.Renumbered
	// GPUs 0 to 3 have those numbers with a cgroup or without, so they do not show whether there is one.
	known := renumbered || !countsFromZero(here.Numbers)
	for i := 0; i < len(hosts) && err == nil; i++ {
		gpus := given[names[i]].gpus
		if !known && !countsFromZero(gpus) {
			known = true
			renumbered, err = hidesDevices(ctx)
		}
		hosts[i].GPUs = mapping.GivenGPUs{Numbers: gpus, Renumbered: renumbered}
	}
	if err != nil {
		return fault.Unsatisfiable.Errorf("cannot tell which GPUs the job has on each host (%v); start it with 'srun railyard exec --gpus-per-rank N'", err)
	}
	return nil
}

// countsFromZero reports whether GPUs have the numbers that they would have inside a cgroup.
func countsFromZero(gpus cpuset.Set) bool { return gpus.Equal(cpuset.Range(0, gpus.Len()-1)) }

// hidesDevices reports whether a cgroup keeps each job to its own GPUs, by Slurm's own test.
func hidesDevices(ctx context.Context) (bool, error) {
	config, err := scontrol(ctx, "show", "config")
	return regexp.MustCompile(`(?m)^TaskPlugin +=.*cgroup`).MatchString(config) && regexp.MustCompile(`(?mi)^ConstrainDevices += yes`).MatchString(config), err
}

// parseGPUIndexes reads a field like GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:1).
func parseGPUIndexes(field string) (gpus cpuset.Set) {
	for _, match := range regexp.MustCompile(`[=,]gpu(?::[^(,]*)?\(IDX:([0-9,-]+)\)`).FindAllStringSubmatch(field, -1) {
		some, _ := cpuset.Parse(match[1]) // a list that cannot be read gives none
		gpus = cpuset.Union(gpus, some)
	}
	return gpus
}
