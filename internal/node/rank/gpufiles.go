package rank

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// permittedGPUs returns the host's numbers of the GPUs whose device files this process may open, which
// is what a cgroup or a container leaves it. It returns nil if the files under root do not tell.
func permittedGPUs(root string, node *topology.Node) (numbers []string) {
	if root == "" {
		return nil
	}
	minor, addresses := regexp.MustCompile(`Device Minor:\s*(\d+)`), map[string]bool{}
	for _, g := range node.ComputeGPUs() {
		gpu, device := node.GPUs[g], ""
		if addresses[gpu.PCI] {
			return nil // partitions, whose files cannot be told apart by address
		}
		addresses[gpu.PCI] = true
		if gpu.Vendor == topology.NVIDIA {
			text, _ := os.ReadFile(filepath.Join(root, "proc/driver/nvidia/gpus", gpu.PCI, "information")) // a container hides those of other GPUs
			if match := minor.FindSubmatch(text); match != nil {
				device = "dev/nvidia" + string(match[1])
			}
		} else if found, _ := filepath.Glob(filepath.Join(root, "sys/bus/pci/devices", gpu.PCI, "drm/renderD*")); found != nil {
			device = "dev/dri/" + filepath.Base(found[0])
		}
		// access(2) asks the cgroup too, and does not wake the GPU as opening it would.
		if device != "" && unix.Access(filepath.Join(root, device), unix.R_OK) == nil {
			numbers = append(numbers, strconv.Itoa(gpu.Index))
		}
	}
	return numbers
}

// hasMIG reports whether any GPU is divided into slices. Slurm numbers each slice
// like a GPU, which shifts the numbers of the whole GPUs after it too.
func hasMIG(root string) bool {
	slices, _ := filepath.Glob(filepath.Join(root, "proc/driver/nvidia/capabilities/gpu*/mig/gi*"))
	return root != "" && len(slices) > 0
}
