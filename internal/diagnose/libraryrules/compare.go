// Package libraryrules models how MPI libraries choose ports when left to themselves,
// so that a plan can be set beside them. The rules come from their source code.
// Each gets the job's own bindings and usable ports, which flatters those that
// would also have opened an Ethernet port.
package libraryrules

import (
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Result is the modelled outcome of one way to choose ports.
type Result struct {
	Name string `json:"name"`
	Rule string `json:"rule"`
	// WorstShare is the bandwidth of the job's slowest rank, unknown when the cards' speeds are.
	WorstShare topology.Speed `json:"worst_share_gbps"`
	// OfPlan is that bandwidth as a fraction of the plan's.
	OfPlan float64 `json:"of_plan"`
	// Modelled is always set, to say so wherever the figures go.
	Modelled bool `json:"modelled"`
}

// Compare returns the plan's outcome and then each library's. It is empty for a plan without ports.
func Compare(plan *placement.Plan) []Result {
	results := []Result{}
	if plan.Network == "" {
		return results
	}
	libraries := []struct {
		name, rule string
		choose     func(*host, int) []int
	}{
		{"railyard", "this plan", func(h *host, seat int) []int { return h.Seats[seat].Ports }},
		{"openib", "all the nearest ports (Open MPI 1.10)", (*host).openib},
		{"ompi-ofi", "nearest ports in turn by socket (Open MPI 5)", (*host).ofi},
		{"mpich", "close ports in turn by local rank", (*host).mpich},
		{"ucx", "the same best two ports for like ranks", (*host).ucx},
	}
	var planned float64
	for i, library := range libraries {
		predictions := make([]placement.Prediction, len(plan.Layouts))
		for l := range plan.Layouts {
			h := newHost(&plan.Layouts[l])
			ports := make([][]int, len(h.Seats))
			for seat := range ports {
				ports[seat] = library.choose(h, seat)
			}
			predictions[l] = plan.Predict(h.Layout, ports)
		}
		share, measure := slowest(predictions)
		if i == 0 {
			planned = measure
		}
		results = append(results, Result{Name: library.name, Rule: library.rule, WorstShare: share, OfPlan: measure / planned, Modelled: true})
	}
	return results
}

// slowest returns the job's worst share, and a measure of it that serves even when some speed is unknown.
func slowest(predictions []placement.Prediction) (topology.Speed, float64) {
	share, relative := predictions[0].WorstShare, predictions[0].Relative
	for _, p := range predictions {
		share, relative = min(share, p.WorstShare), min(relative, p.Relative)
	}
	if share.Known() {
		return share, float64(share)
	}
	return share, relative
}
