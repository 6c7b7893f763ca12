package topology

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// Display is a PCI function that may be a compute GPU.
type Display struct {
	Function
	// Names holds what drivers and runtimes call it, such as cuda0, rsmi3, kfd4 or renderD128.
	Names []string
}

// MayBeGPU reports whether a function of this PCI class belongs in Inventory.Displays.
func MayBeGPU(class uint16) bool { return class>>8 == classVGA>>8 || class == classAccelerator }

// vendor returns who makes the GPU's runtime, or nothing if it only drives a screen.
func (d Display) vendor() GPUVendor {
	switch d.Vendor {
	case vendorNVIDIA:
		return NVIDIA
	case vendorAMD:
		// This range is the Rage, ES1000 and early Radeon chips on server boards.
		if d.Product < 0x3000 || d.Product >= 0x6000 {
			return AMD
		}
	case vendorIntel:
		// The processor's own graphics is on the root bus, and Intel's accelerators are no GPUs.
		_, named := d.number("ze")
		if d.Class != classAccelerator && (named || d.PCI != "0000:00:02.0") {
			return Intel
		}
	}
	return ""
}

// number returns N from the name <prefix>N, or from openclPdN for the prefix opencl.
func (d Display) number(prefix string) (int, bool) {
	for _, name := range d.Names {
		digits, found := strings.CutPrefix(name, prefix)
		if prefix == "opencl" {
			_, digits, _ = strings.Cut(digits, "d")
		}
		if number, err := strconv.Atoi(digits); found && err == nil && number >= 0 && number < MaxGPUs {
			return number, true
		}
	}
	return 0, false
}

// partitions returns the devices that the runtime sees. An AMD GPU in a mode such as CPX
// is several, all at one PCI address, and has a name for each.
func (d Display) partitions() []Display {
	if d.vendor() != AMD {
		return []Display{d}
	}
	for _, prefix := range []string{"kfd", "rsmi", "opencl"} {
		byNumber := map[int]Display{}
		for _, name := range d.Names {
			part := Display{Function: d.Function, Names: []string{name}}
			if number, named := part.number(prefix); named {
				byNumber[number] = part
			}
		}
		if len(byNumber) == 1 {
			break
		}
		if len(byNumber) > 1 {
			return lists.Map(slices.Sorted(maps.Keys(byNumber)), func(number int) Display { return byNumber[number] })
		}
	}
	return []Display{d}
}

func assembleGPUs(displays []Display, locate func(Function) Attachment) []GPU {
	displays = slices.DeleteFunc(displays, func(d Display) bool { return d.vendor() == "" || d.Physical != "" })
	slices.SortStableFunc(displays, func(a, b Display) int { return comparePCI(a.PCI, b.PCI) })
	byVendor, taken := map[GPUVendor][]Display{}, map[string]bool{}
	cards := cardSlots{}
	for _, display := range displays {
		// A slot's further functions are virtual GPUs, unless a hypervisor packed whole ones there.
		if slot := cards.slotOf(display.Function); !taken[slot] || len(display.Names) > 0 || display.upstream() == "" {
			taken[slot] = true
			byVendor[display.vendor()] = append(byVendor[display.vendor()], display.partitions()...)
		}
	}
	var gpus []GPU
	for _, vendor := range []GPUVendor{NVIDIA, AMD, Intel} {
		for i, index := range runtimeIndexes(vendor, byVendor[vendor]) {
			gpus = append(gpus, GPU{Attachment: locate(byVendor[vendor][i].Function), Vendor: vendor, Index: index})
		}
	}
	slices.SortStableFunc(gpus, func(a, b GPU) int { return comparePCI(a.PCI, b.PCI) })
	return gpus
}

// runtimeIndexes numbers one vendor's GPUs, which are in PCI order. Names count
// only if every GPU has one: a job that is given some GPUs numbers them from 0.
func runtimeIndexes(vendor GPUVendor, gpus []Display) []int {
	// inUse holds the runtime's numbers, which have gaps where the source left GPUs out. order says which GPU gets
	// which. NVIDIA's stay in PCI order, as CUDA's own names may be fastest first. ROCm follows the driver's probing,
	// as OpenCL and the render nodes do.
	var inUse, order []int
	switch vendor {
	case NVIDIA:
		inUse = numbersOfAll(gpus, "nvml", "cuda")
	case AMD:
		inUse, order = numbersOfAll(gpus, "rsmi"), numbersOfAll(gpus, "kfd", "opencl", "rsmi", "renderD")
	case Intel:
		inUse, order = numbersOfAll(gpus, "ze"), numbersOfAll(gpus, "ze")
	}
	slices.Sort(inUse)
	sorted := slices.Sorted(slices.Values(order))
	indexes := make([]int, len(gpus))
	for i := range indexes {
		indexes[i] = i
		if order != nil {
			indexes[i], _ = slices.BinarySearch(sorted, order[i])
		}
		if inUse != nil {
			indexes[i] = inUse[indexes[i]]
		}
	}
	return indexes
}

// numbersOfAll returns the numbers under the first prefix that gives every GPU its own.
func numbersOfAll(gpus []Display, prefixes ...string) []int {
	for _, prefix := range prefixes {
		var numbers []int
		for _, gpu := range gpus {
			if number, named := gpu.number(prefix); named && !slices.Contains(numbers, number) {
				numbers = append(numbers, number)
			}
		}
		if len(numbers) == len(gpus) {
			return numbers
		}
	}
	return nil
}
