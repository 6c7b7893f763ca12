package launch

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// ncclMostPorts is how many entries of NCCL_IB_HCA NCCL reads. It drops the rest without a word.
const ncclMostPorts = 32

// ncclVariables starts the list with =. Without it each name is a prefix, and mlx5_1 also means mlx5_10.
func ncclVariables(d devices) []Variable {
	return []Variable{set(ncclDevices, "="+portList(nearestToGPUs(d.node.GPUs, d.nodePorts)))}
}

// nearestToGPUs keeps as many ports as NCCL reads. The GPUs take turns to pick the
// nearest that is left, so eight GPUs with eight ports beside each keep four each.
func nearestToGPUs(gpus []topology.GPU, ports []topology.PortRef) []topology.PortRef {
	if len(ports) <= ncclMostPorts || len(gpus) == 0 {
		return ports[:min(len(ports), ncclMostPorts)]
	}
	left := slices.Clone(ports)
	for turn := range ncclMostPorts {
		gpu := gpus[turn%len(gpus)].Attachment
		nearest := slices.MaxFunc(left, func(a, b topology.PortRef) int {
			return closeness(gpu, a.Card.Attachment) - closeness(gpu, b.Card.Attachment)
		})
		left = slices.DeleteFunc(left, func(port topology.PortRef) bool { return port.Port == nearest.Port })
	}
	return lists.Where(ports, func(port topology.PortRef) bool { return !among(left, port) })
}

// closeness counts the PCI bridges that two devices share, and one more if they share a NUMA node.
func closeness(a, b topology.Attachment) int {
	shared := a.SharedBridges(b)
	if slices.ContainsFunc(a.NUMA, func(id int) bool { return slices.Contains(b.NUMA, id) }) {
		shared++
	}
	return shared
}
