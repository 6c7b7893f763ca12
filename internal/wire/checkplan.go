package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// checkPlan makes sure that every position in a plan points at something, and
// that its names are fit for a command line. It does not judge the choice of ports.
func checkPlan(plan *placement.Plan) error {
	for i := range plan.Layouts {
		if err := checkLayout(&plan.Layouts[i]); err != nil {
			return fault.BadInput.Errorf("the plan is damaged: layout %d %v", i, err)
		}
	}
	if err := checkRanks(plan); err != nil {
		return fault.BadInput.Errorf("the plan is damaged: %v", err)
	}
	return nil
}

func checkLayout(layout *placement.Layout) error {
	ports := layout.Node.Ports()
	if len(layout.Unusable) != len(ports) {
		return fmt.Errorf("says of %d ports whether they are usable, but has %d", len(layout.Unusable), len(ports))
	}
	if len(layout.Seats) == 0 {
		return errors.New("has no seats")
	}
	if layout.Prediction.Limit != "" && outside(len(ports))(layout.Prediction.Bottleneck) {
		return fmt.Errorf("has its bottleneck at port %d of %d", layout.Prediction.Bottleneck, len(ports))
	}
	cpus := layout.Node.CPUs()
	for i, seat := range layout.Seats {
		switch {
		case seat.CPUs.IsEmpty() || !cpus.Covers(seat.CPUs):
			return fmt.Errorf("gives seat %d no CPUs, or some that its node lacks", i)
		case len(seat.Verdicts) != len(ports):
			return fmt.Errorf("has %d verdicts for the %d ports of seat %d", len(seat.Verdicts), len(ports), i)
		case slices.ContainsFunc(seat.Ports, outside(len(ports))):
			return fmt.Errorf("gives seat %d a port that its node lacks", i)
		case slices.ContainsFunc([]int{seat.Home, seat.Preferred}, outside(max(len(seat.Ports), 1))):
			return fmt.Errorf("gives seat %d a home or preferred port that is none of its ports", i)
		case slices.ContainsFunc(seat.GPUs, outside(len(layout.Node.GPUs))):
			return fmt.Errorf("gives seat %d a GPU that its node lacks", i)
		case !agreesWithUnusable(seat, layout.Unusable):
			return fmt.Errorf("has verdicts or ports for seat %d that contradict which ports are usable", i)
		}
	}
	return nil
}

// agreesWithUnusable makes sure that a seat has a port if any is usable, which is what the others are explained against.
func agreesWithUnusable(seat placement.Seat, unusable []placement.Cause) bool {
	for p, cause := range unusable {
		switch {
		case cause == "" && len(seat.Ports) == 0:
			return false
		case cause != "" && (seat.Verdicts[p].Cause != cause || !rulesOutPort(cause) || slices.Contains(seat.Ports, p)):
			return false
		}
	}
	return true
}

func rulesOutPort(cause placement.Cause) bool {
	return slices.Contains([]placement.Reason{placement.Down, placement.Drained, placement.Excluded, placement.OtherFabric}, cause.Reason()) ||
		cause == placement.CauseSlow
}

func outside(length int) func(int) bool {
	return func(position int) bool { return position < 0 || position >= length }
}

// checkRanks makes sure that each rank has exactly one seat.
func checkRanks(plan *placement.Plan) error {
	size := plan.Size()
	if size < 1 || size > mapping.MaxRanks {
		return fmt.Errorf("it has %d ranks", size)
	}
	seated := make([]bool, size)
	for _, host := range plan.Hosts {
		if err := topology.ValidateHostName(host.Host); err != nil {
			return err
		}
		if outside(len(plan.Layouts))(host.Shape) {
			return fmt.Errorf("%s has layout %d of %d", host.Host, host.Shape, len(plan.Layouts))
		}
		count, last := 0, -1
		for _, rank := range host.Ranks.All() {
			if rank <= last || rank >= size || seated[rank] {
				return fmt.Errorf("rank %d on %s is repeated, out of order or past the job's end", rank, host.Host)
			}
			seated[rank], last = true, rank
			count++
		}
		if seats := len(plan.Layouts[host.Shape].Seats); count != seats {
			return fmt.Errorf("%s has %d ranks for %d seats", host.Host, count, seats)
		}
	}
	if rank := slices.Index(seated, false); rank >= 0 {
		return fmt.Errorf("rank %d has no host", rank)
	}
	return nil
}
