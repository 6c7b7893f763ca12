package mapping

import (
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// GivenGPUs is the GPUs of a host that a job may use. The zero value is all of them.
type GivenGPUs struct {
	// Numbers holds them as topology.GPU.Index counts the whole host's.
	Numbers cpuset.Set
	// Renumbered is set when a cgroup hides the others, so that the ranks see GPUs 4 to 7 as 0 to 3.
	Renumbered bool
}

// On returns the node as the job's ranks see it: with only the given GPUs, under the numbers that they have there.
func (g GivenGPUs) On(node *topology.Node) (*topology.Node, error) {
	if g.Numbers.IsEmpty() {
		return node, nil
	}
	seen := *node
	seen.GPUs = nil
	for _, position := range node.ComputeGPUs() {
		if gpu := node.GPUs[position]; g.Numbers.Has(gpu.Index) {
			if g.Renumbered {
				gpu.Index = g.Numbers.Overlap(cpuset.Range(0, gpu.Index)) - 1
			}
			seen.GPUs = append(seen.GPUs, gpu)
		}
	}
	if len(seen.GPUs) < g.Numbers.Len() {
		return nil, fault.Unsatisfiable.Errorf("the job was given GPUs %s, and the topology has only %d of them; check that it is this host's, or plan without --gpus-per-rank", g.Numbers, len(seen.GPUs))
	}
	return &seen, nil
}
