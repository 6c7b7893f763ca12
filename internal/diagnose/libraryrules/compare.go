// Package libraryrules models how MPI libraries choose ports when left to themselves,
// so that a plan can be set beside them. The rules come from their source code.
// Each gets the job's own bindings and usable ports, which flatters those that
// would also have opened an Ethernet port.
package libraryrules

import (
	"math"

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
		{"railyard", "this plan", (*host).planned},
		{"openib", "all the nearest ports (Open MPI 1.10)", (*host).openib},
		{"ompi-ofi", "nearest ports in turn by socket (Open MPI 5)", (*host).ofi},
		{"mpich", "close ports in turn by local rank", (*host).mpich},
		{"ucx", "the same best two ports for like ranks", (*host).ucx},
	}
	var planned float64
	for i, library := range libraries {
		share, measure := slowest(plan, library.choose)
		if i == 0 {
			planned = measure
		}
		results = append(results, Result{Name: library.name, Rule: library.rule, WorstShare: share, OfPlan: measure / planned, Modelled: true})
	}
	return results
}

// GainOverUCX returns the bandwidth of the plan's slowest rank, against that under UCX's own choice. It is 0 for a plan without ports.
func GainOverUCX(plan *placement.Plan) float64 {
	if plan.Network == "" {
		return 0
	}
	_, planned := slowest(plan, (*host).planned)
	_, unplanned := slowest(plan, (*host).ucx)
	return planned / unplanned
}

func (h *host) planned(seat int) []int { return h.Seats[seat].Ports }

// slowest returns the job's worst share under a rule, and a measure of it that serves even when some speed is unknown.
func slowest(plan *placement.Plan, choose func(*host, int) []int) (topology.Speed, float64) {
	share, relative := topology.Speed(math.Inf(1)), math.Inf(1)
	for l := range plan.Layouts {
		h := newHost(&plan.Layouts[l])
		ports := make([][]int, len(h.Seats))
		for seat := range ports {
			ports[seat] = choose(h, seat)
		}
		p := plan.Predict(h.Layout, ports)
		share, relative = min(share, p.WorstShare), min(relative, p.Relative)
	}
	if share.Known() {
		return share, float64(share)
	}
	return share, relative
}
