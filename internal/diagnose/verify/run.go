package verify

import (
	"maps"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/placement"
)

// Run is a job that has ended, with the readings round it.
type Run struct {
	// Plan has its hosts in the order of the probe's ranks. For a job that was
	// watched as it is, it is what railyard would have planned, or nil.
	Plan *placement.Plan
	AsIs bool
	// Partial is set when the job may have had other hosts than those read.
	Partial       bool
	Before, After Reading
	// LaunchHost is the name of the host where the launcher ran.
	LaunchHost string
	Took       time.Duration
	Status     int
}

// hosts returns what each host was to move and did.
func (r Run) hosts() []Host {
	ranks := r.Before.sampled()
	if !r.AsIs {
		ranks = make([]int, len(r.Plan.Hosts))
		for i := range ranks {
			ranks[i] = i
		}
	}
	hosts := make([]Host, len(ranks))
	for i, rank := range ranks {
		host, before, after := &hosts[i], r.Before[rank], r.After[rank]
		if before != nil && after != nil && before.samples != nil && after.samples != nil && before.Host == after.Host {
			*host = observe(before, after, r.Took)
			host.Launches = before.Host == r.LaunchHost
		}
		if r.Plan == nil {
			host.Name = before.Host
			continue
		}
		host.Name = r.Plan.Hosts[i].Host
		host.expect(&r.Plan.Layouts[r.Plan.Hosts[i].Shape])
	}
	return hosts
}

func (h *Host) expect(layout *placement.Layout) {
	h.layout = layout
	ports := layout.Node.Ports()
	shares := make([]float64, len(ports))
	for _, seat := range layout.Seats {
		for _, p := range seat.Ports {
			shares[p] += 1 / float64(len(seat.Ports)*len(layout.Seats))
		}
	}
	for p, ranks := range layout.Loads() {
		if ranks == 0 {
			continue
		}
		name := ports[p].Name()
		if h.port(name) == nil {
			h.Ports = append(h.Ports, Port{Name: name, Doubt: NoCounters})
		}
		h.port(name).Ranks, h.port(name).Share = ranks, shares[p]
	}
}

// mayNotNeed reports whether each rank on an idle port has another that was busy, and not surely
// with large messages. Libraries spread only those over a rank's ports.
func (h *Host) mayNotNeed(idle string) bool {
	if h.layout == nil {
		return false
	}
	carriedSmall := func(name string) bool { return h.port(name).Use != Idle && !h.port(name).largeMessages }
	for i := range h.layout.Seats {
		if own := h.layout.PortNames(&h.layout.Seats[i]); slices.Contains(own, idle) && !slices.ContainsFunc(own, carriedSmall) {
			return false
		}
	}
	return true
}

// sampled returns the ranks that read their host's counters, in order.
func (r Reading) sampled() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(rank int) bool { return r[rank].samples == nil })
}

// ranks returns how many ranks the job had.
func (r Run) ranks() int {
	if r.Plan != nil {
		return r.Plan.Size()
	}
	return len(r.Before)
}
