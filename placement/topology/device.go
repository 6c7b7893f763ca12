package topology

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Attachment says where a PCI device is plugged in.
type Attachment struct {
	// PCI is the address of the device's first function, such as 0000:01:00.0.
	// It is empty for a software device with no PCI parent.
	PCI string
	// Bridges names the PCI bridges above the device, host bridge first.
	// The names serve only to compare two paths.
	Bridges []string
	// NUMA holds the IDs of the local NUMA nodes. It is empty when unknown.
	NUMA []int
}

// LocalityKnown reports whether anything says where the device is.
func (a Attachment) LocalityKnown() bool { return len(a.NUMA) > 0 }

// SharedBridges counts the PCI bridges above both devices. The more there are, the nearer the two.
func (a Attachment) SharedBridges(b Attachment) (shared int) {
	for shared < min(len(a.Bridges), len(b.Bridges)) && a.Bridges[shared] == b.Bridges[shared] {
		shared++
	}
	return shared
}

// GPUVendor tells which runtime drives a GPU.
type GPUVendor string

// The vendors whose GPUs railyard can assign.
const (
	NVIDIA GPUVendor = "nvidia"
	AMD    GPUVendor = "amd"
	Intel  GPUVendor = "intel"
)

// GPU is a compute GPU, or one partition of an AMD GPU, so several may share a PCI address.
// A management controller's display is not one.
type GPU struct {
	Attachment
	Vendor GPUVendor
	// Index is the GPU's number in its vendor's runtime; for CUDA, with
	// CUDA_DEVICE_ORDER=PCI_BUS_ID.
	Index int
}

// LocalCPUs returns the CPUs of a device's NUMA nodes; none if its locality is unknown.
func (n *Node) LocalCPUs(device Attachment) cpuset.Set {
	var cpus cpuset.Set
	for _, numa := range n.NUMA {
		if slices.Contains(device.NUMA, numa.ID) {
			cpus = cpuset.Union(cpus, numa.CPUs)
		}
	}
	return cpus
}

// CPUsBeside returns the CPUs that a device may be next to: its local ones, or all if its locality is unknown.
func (n *Node) CPUsBeside(device Attachment) cpuset.Set {
	if !device.LocalityKnown() {
		return n.CPUs()
	}
	return n.LocalCPUs(device)
}

// SocketsOf returns the sockets that a device is on, in order; none if its locality is unknown.
func (n *Node) SocketsOf(device Attachment) []int {
	var sockets []int
	for _, numa := range n.NUMA {
		if slices.Contains(device.NUMA, numa.ID) {
			sockets = append(sockets, numa.Sockets...)
		}
	}
	slices.Sort(sockets)
	return slices.Compact(sockets)
}

// ComputeGPUs returns the positions of the GPUs that a job uses. A job has one
// runtime, so only the vendor with the most GPUs counts.
func (n *Node) ComputeGPUs() []int {
	byVendor := map[GPUVendor][]int{}
	var most []int
	for g, gpu := range n.GPUs {
		if byVendor[gpu.Vendor] = append(byVendor[gpu.Vendor], g); len(byVendor[gpu.Vendor]) > len(most) {
			most = byVendor[gpu.Vendor]
		}
	}
	return most
}
