package verify

import (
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
	if r.Without == nil || r.Without.Status != 0 || r.Status != 0 {
		return nil
	}
	return new(r.Without.Seconds / r.Seconds)
}

func (r *Report) printComparison(page *report.Page) {
	r.Without.printRun(page, "Without the plan")
	r.printRun(page, "With the plan")
	if speedup := r.speedup(); speedup != nil {
		page.Textf("With the plan the job ran %.2f times as fast, start-up included, in one run of each.", *speedup)
	}
}

func (o *Outcome) printRun(page *report.Page, title string) {
	if o.Status != 0 {
		page.Textf("%s: exit status %d after %.2f s", title, o.Status, o.Seconds)
	} else {
		page.Textf("%s: %.2f s", title, o.Seconds)
	}
	o.printTraffic(page)
}
