package verify

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement"
)

// WithoutPorts returns a plan that puts the ranks on the same CPUs and GPUs, and leaves the ports to the library.
func WithoutPorts(plan *placement.Plan) *placement.Plan {
	bare := *plan
	bare.Layouts = slices.Clone(plan.Layouts)
	for i := range bare.Layouts {
		seats := slices.Clone(bare.Layouts[i].Seats)
		for s := range seats {
			seats[s].Ports, seats[s].Home = nil, 0
		}
		bare.Layouts[i].Seats = seats
	}
	return &bare
}

// speedup is nil unless the job ran without the plan too, and succeeded both times.
func (r *Report) speedup() *float64 {
	if r.Without == nil || r.Without.run.Status != 0 || r.run.Status != 0 {
		return nil
	}
	return new(r.Without.run.Took.Seconds() / r.run.Took.Seconds())
}

func (r *Report) printComparison(page *report.Page) {
	page.Textf("Without the plan: %s", r.Without.run.outcome())
	r.Without.printTraffic(page)
	page.Textf("With the plan: %s", r.run.outcome())
	r.printTraffic(page)
	if speedup := r.speedup(); speedup != nil {
		page.Textf("With the plan the job ran %.2f times as fast, start-up included, in one run of each.", *speedup)
	}
}

func (r Run) outcome() string {
	if r.Status != 0 {
		return fmt.Sprintf("exit status %d after %.2f s", r.Status, r.Took.Seconds())
	}
	return fmt.Sprintf("%.2f s", r.Took.Seconds())
}
