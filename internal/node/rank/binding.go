package rank

import (
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// slurmBindings returns the CPUs of each local task from SLURM_CPU_BIND_LIST,
// which Slurm goes round again if it is short. It is nil for a list of anything but CPUs.
func slurmBindings(kind, list string, tasks int) []cpuset.Set {
	parse := cpuset.ParseHex
	switch {
	case tasks > mapping.MaxRanksPerHost:
		return nil
	case strings.Contains(kind, "map_cpu"):
		parse = cpuset.Parse
	case !strings.Contains(kind, "mask_cpu"):
		return nil
	}
	var listed []cpuset.Set
	for item := range strings.SplitSeq(list, ",") {
		cpus, err := parse(item)
		if err != nil || cpus.IsEmpty() {
			return nil
		}
		listed = append(listed, cpus)
	}
	bindings := make([]cpuset.Set, tasks)
	for i := range bindings {
		bindings[i] = listed[i%len(listed)]
	}
	return bindings
}
