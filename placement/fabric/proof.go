package fabric

import (
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// isAnswered reports whether the fabric itself has said which one it is, through its manager or in a dump.
func isAnswered(signs topology.Fabric) bool { return signs.Dump != "" || signs.ManagerGUID != "" }

func sameAnswer(a, b topology.Fabric) bool {
	return a.Dump != "" && a.Dump == b.Dump || a.ManagerGUID != "" && a.ManagerGUID == b.ManagerGUID
}

// proofOf returns the evidence that two ports of one subnet reach each other, or "". A library uses
// the first partition of each port's table, so it is not enough that they have some other in common.
func proofOf(a, b topology.Fabric) string {
	switch {
	case !sameAnswer(a, b) || knownToDiffer(a.UsedPartition(), b.UsedPartition()):
		return ""
	case a.Dump != "" && a.Dump == b.Dump:
		return "both are in the dump " + a.Dump
	}
	return "both have the subnet manager " + a.ManagerGUID
}

// SharePartition is false only for ports that are known to be full members of no common partition.
func SharePartition(a, b topology.Fabric) bool {
	return !knownToDiffer(a.Partitions, b.Partitions) || commonPartitions(a, b) != ""
}

func commonPartitions(a, b topology.Fabric) string {
	if !knownToDiffer(a.Partitions, b.Partitions) {
		return cmp.Or(a.Partitions, b.Partitions)
	}
	others := strings.Split(b.Partitions, ",")
	return strings.Join(lists.Where(strings.Split(a.Partitions, ","), func(key string) bool { return slices.Contains(others, key) }), ",")
}
