package slurm

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// gpuID is Slurm's number for a GPU, which counts a node's GPUs in PCI order.
type gpuID int

// gpuOf returns the task's one GPU, or nil. unclear is set when it has several, or one that cannot be told.
func gpuOf(getenv func(string) string, node *topology.Node) (gpu *gpuID, unclear bool) {
	visible := cmp.Or(getenv("CUDA_VISIBLE_DEVICES"), getenv("ROCR_VISIBLE_DEVICES"), getenv("ZE_AFFINITY_MASK"))
	// The runtimes' numbers start at 0 again inside a cgroup, and Slurm's own do not.
	list := cmp.Or(getenv("SLURM_STEP_GPUS"), visible)
	if list == "" || list == "NoDevFiles" || list == "-1" || len(node.GPUs) == 0 {
		return nil, false
	}
	number, err := strconv.Atoi(list)
	if err != nil || strings.Contains(visible, ",") || number < 0 || number >= len(node.ComputeGPUs()) {
		return nil, true
	}
	return new(gpuID(number)), false
}

// chooseByGPU plans a task beside each of the node's GPUs and takes the seat of
// this one. So a GPU has the same ports for every task and job, whichever GPUs the others have.
func chooseByGPU(ctx context.Context, r rank.Request, gpu gpuID) (rank.Choice, error) {
	node := *r.Node
	node.GPUs = nil
	for _, g := range r.Node.ComputeGPUs() {
		node.GPUs = append(node.GPUs, r.Node.GPUs[g])
	}
	bindings := make([]cpuset.Set, len(node.GPUs))
	for i, g := range node.GPUs {
		if bindings[i] = node.CPUsBeside(g.Attachment); bindings[i].IsEmpty() {
			bindings[i] = node.CPUs()
		}
	}
	if int(gpu) >= 0 && int(gpu) < len(bindings) {
		r.Node, r.CPUs, r.Options.GPUsPerRank = &node, bindings[0], 1
		r.Identity = rank.Identity{LocalSize: len(bindings), Bindings: bindings}
		choice, err := rank.Choose(ctx, r)
		if err != nil {
			return choice, err
		}
		for i := range choice.Layout.Seats {
			if choice.Seat = &choice.Layout.Seats[i]; slices.Contains(choice.Seat.GPUs, int(gpu)) {
				return choice, nil
			}
		}
	}
	return rank.Choice{}, fault.NotFound.Errorf("the node has no GPU %d", gpu)
}
