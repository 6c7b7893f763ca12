package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// distanceMatrix finds firmware that does not say how far the NUMA nodes are from each other.
func distanceMatrix(_ *Subject, node *topology.Node) Finding {
	homes := homeCount(node)
	switch {
	case node.Latency != nil && len(node.NUMA) > 1:
		return OK.because("The firmware gives the distances between the %d NUMA nodes.", len(node.NUMA))
	case homes <= 1 && !node.Cards[0].LocalityKnown():
		// A card is local to a machine's only NUMA node, so this one was merely assumed.
		return Skipped.because("The source does not show the NUMA nodes.")
	case homes <= 1:
		return OK.because("All CPUs are in one NUMA node, which needs no distances.")
	}
	return Warn.because("There are no distances between the %d NUMA nodes. railyard estimates them (%s in a node, %s in a socket, otherwise %s); "+
		"Open MPI's openib takes them all as 0.", len(node.NUMA), topology.SameNUMANode, topology.SameSocket, topology.OtherSocket).
		fixedBy("If 'numactl -H' on the node shows distances, export it again with a current lstopo. Otherwise turn on the ACPI SLIT table in the firmware, or update it.")
}

// homeCount counts the NUMA nodes that have CPUs of their own.
func homeCount(node *topology.Node) int {
	return len(slices.DeleteFunc(node.Homes(), cpuset.Set.IsEmpty))
}
