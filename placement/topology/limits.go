package topology

import (
	"cmp"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Limits on one node, all far above any real machine's.
const (
	MaxNUMANodes = 1024
	maxSockets   = 1024
	MaxPorts     = 4096
	MaxGPUs      = 1024
	maxBridges   = 128
	// maxDistance bounds a matrix entry. ACPI's own end at 255.
	maxDistance = 1 << 20

	maxPortNumber = 1<<16 - 1
	maxLabel      = 256
	// Planners divide by speeds and add them up, so neither end may be extreme.
	minSpeed, maxSpeed Speed = 1e-6, 1e9
)

// CheckCount refuses a node with more than limit things, such as "NUMA nodes".
// Readers call it as they go, before memory is spent.
func CheckCount(things string, count, limit int) error {
	if count > limit {
		return fault.TooLarge.Errorf("the topology has %d %s or more, past the limit of %d; check that it describes one real machine", count, things, limit)
	}
	return nil
}

// CheckCounts refuses an inventory that is past a limit.
func (inv *Inventory) CheckCounts() error {
	return checkCounts(len(inv.NUMA), len(inv.Sockets), len(inv.Cores), len(inv.L3Caches), len(inv.Devices), len(inv.Displays))
}

func checkCounts(numaNodes, sockets, cores, l3Caches, ports, gpus int) error {
	return cmp.Or(
		CheckCount("NUMA nodes", numaNodes, MaxNUMANodes),
		CheckCount("sockets", sockets, maxSockets),
		CheckCount("cores", cores, cpuset.MaxCPUs),
		CheckCount("L3 caches", l3Caches, cpuset.MaxCPUs),
		CheckCount("ports", ports, MaxPorts),
		CheckCount("GPUs", gpus, MaxGPUs),
	)
}
