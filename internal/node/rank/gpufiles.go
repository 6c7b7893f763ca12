package rank

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// gpuFiles is what the files under a root say of a process's GPUs. In the zero value they do not tell.
type gpuFiles struct {
	// permitted holds the host's numbers of those whose device files it may open, which is what a cgroup or a container leaves it.
	permitted []int
	// hidesSome is set if the host has others.
	hidesSome bool
	// numberOf holds the host's number for the UUID of each permitted GPU.
	numberOf map[string]int
}

func readGPUFiles(root string, node *topology.Node) gpuFiles {
	if root == "" {
		return gpuFiles{}
	}
	files, addresses := gpuFiles{numberOf: map[string]int{}}, map[string]bool{}
	minor, uuid := regexp.MustCompile(`Device Minor:\s*(\d+)`), regexp.MustCompile(`GPU-[0-9a-f-]+`)
	for _, g := range node.ComputeGPUs() {
		gpu, device, id := node.GPUs[g], "", ""
		if addresses[gpu.PCI] {
			return gpuFiles{} // partitions, whose files cannot be told apart by address
		}
		addresses[gpu.PCI] = true
		if gpu.Vendor == topology.NVIDIA {
			text, _ := os.ReadFile(filepath.Join(root, "proc/driver/nvidia/gpus", gpu.PCI, "information")) // a container hides those of other GPUs
			if match := minor.FindSubmatch(text); match != nil {
				device, id = "dev/nvidia"+string(match[1]), string(uuid.Find(text))
			}
		} else if found, _ := filepath.Glob(filepath.Join(root, "sys/bus/pci/devices", gpu.PCI, "drm/renderD*")); found != nil {
			device = "dev/dri/" + filepath.Base(found[0])
		}
		// access(2) asks the cgroup too, and does not wake the GPU as opening it would.
		if device != "" && unix.Access(filepath.Join(root, device), unix.R_OK) == nil {
			files.permitted, files.numberOf[id] = append(files.permitted, gpu.Index), gpu.Index
		}
	}
	slices.Sort(files.permitted)
	files.hidesSome = files.permitted != nil && len(files.permitted) < len(addresses)
	return files
}

// byNumber replaces the UUIDs in a CUDA_VISIBLE_DEVICES, as PBS writes it, with the numbers that CUDA has for those GPUs.
func (f gpuFiles) byNumber(visible []string) []string {
	for i, item := range visible {
		if number, known := f.numberOf[item]; known && item != "" {
			if f.hidesSome {
				number = slices.Index(f.permitted, number)
			}
			visible[i] = strconv.Itoa(number)
		}
	}
	return visible
}

// hasMIG reports whether any GPU is divided into slices. Slurm numbers each slice
// like a GPU, which shifts the numbers of the whole GPUs after it too.
func hasMIG(root string) bool {
	instances, _ := filepath.Glob(filepath.Join(root, "proc/driver/nvidia/capabilities/gpu*/mig/gi*"))
	return root != "" && len(instances) > 0
}
