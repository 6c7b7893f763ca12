package slurm

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// gpuOf returns the position in node.GPUs of the task's one GPU, or nothing. unclear is set when
// it has several, or one that cannot be located. Slurm counts a node's GPUs in PCI order.
func (t Task) gpuOf(node *topology.Node) (positions []int, unclear bool) {
	visible := cmp.Or(t.Getenv("CUDA_VISIBLE_DEVICES"), t.Getenv("ROCR_VISIBLE_DEVICES"), t.Getenv("ZE_AFFINITY_MASK"))
	// The runtimes' numbers start at 0 again inside a cgroup, and Slurm's own do not.
	list := cmp.Or(t.Getenv("SLURM_STEP_GPUS"), visible)
	if list == "" || list == "NoDevFiles" || list == "-1" || len(node.GPUs) == 0 {
		return nil, false
	}
	gpus := node.ComputeGPUs()
	number, err := strconv.Atoi(list)
	if err != nil || strings.Contains(visible, ",") || number < 0 || number >= len(gpus) || strings.HasPrefix(visible, "MIG-") || hasMIG(t.Root) {
		return nil, true
	}
	return []int{gpus[number]}, false
}

// hasMIG reports whether any GPU is divided into slices. Slurm numbers each slice
// like a GPU, which shifts the numbers of the whole GPUs after it too.
func hasMIG(root string) bool {
	slices, _ := filepath.Glob(filepath.Join(root, "proc/driver/nvidia/capabilities/gpu*/mig/gi*"))
	return len(slices) > 0
}
