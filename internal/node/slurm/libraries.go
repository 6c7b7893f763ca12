package slurm

import (
	"slices"
	"strings"
)

// leavesOutVerbs reports whether a value of UCX_TLS needs devices other than
// RDMA ports. Without ud, rc too sets up its connections over TCP.
func leavesOutVerbs(transports string) bool {
	list, negated := strings.CutPrefix(strings.ToLower(transports), "^")
	has := func(families ...string) bool {
		for name := range strings.SplitSeq(list, ",") {
			family, _, _ := strings.Cut(strings.Trim(name, `\ `), ":")
			if !negated {
				family, _, _ = strings.Cut(family, "_")
			}
			if slices.Contains(families, family) {
				return true
			}
		}
		return false
	}
	if negated {
		return has("all", "ib", "ud")
	}
	return list != "" && !has("all", "ib", "rc", "ud", "dc", "srd")
}
