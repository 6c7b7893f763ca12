package verify

import (
	"maps"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/placement"
)

// Run is a job that has ended, with the readings round it.
type Run struct {
	// Plan has its hosts in the order of the reader's ranks. For a job that was
	// watched as it is, it is what railyard would have planned, or nil.
	Plan *placement.Plan
	// Settings tell whether the library was given each rank's ports or only its home.
	Settings launch.Settings
	AsIs     bool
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
	var environment *launch.Environment
	if r.Plan != nil {
		environment, _ = launch.NewEnvironment(r.Plan, r.Settings) // a transport that the plan lacks changes no port
	}
	hosts := make([]Host, len(ranks))
	for i, rank := range ranks {
		host, before, after := &hosts[i], r.Before[rank], r.After[rank]
		*host = Host{Ports: []*Port{}, Interfaces: []*Interface{}}
		if before.sampled() && after.sampled() && before.Host == after.Host {
			*host = observe(before, after, r.Took)
			host.launches = before.Host == r.LaunchHost
		}
		if r.Plan == nil {
			host.Name = before.Host
			continue
		}
		host.Name = r.Plan.Hosts[i].Host
		host.expect(&r.Plan.Layouts[r.Plan.Hosts[i].Shape], environment)
	}
	return hosts
}

// expect notes how many ranks each port should serve. MPICH, for one, is told of a rank's ports for
// UCX and of its home for libfabric, and may run on either. If only homes were used, it is held to those.
func (h *Host) expect(layout *placement.Layout, environment *launch.Environment) {
	h.layout = layout
	var all, homes [][]string
	for i := range layout.Seats {
		seat := &layout.Seats[i]
		all, homes = append(all, layout.PortNames(seat)), append(homes, layout.PortNames(seat))
		if environment.MayUseOnlyHome(layout, seat) {
			homes[i] = []string{layout.HomeName(seat)}
		}
	}
	anyPlanned, anyHome := slices.Concat(all...), slices.Concat(homes...)
	told := homes
	if slices.ContainsFunc(h.Ports, func(port *Port) bool {
		return port.total() >= leastBusy && slices.Contains(anyPlanned, port.Name) && !slices.Contains(anyHome, port.Name)
	}) {
		told = all
	}
	for _, names := range told {
		for _, name := range names {
			if h.port(name) == nil {
				h.Ports = append(h.Ports, &Port{Name: name, Doubt: NoCounters, Errors: map[string]uint64{}})
			}
			h.port(name).Ranks++
			h.port(name).Share += 1 / float64(len(names)*len(told))
		}
	}
}

// mayNotNeed reports whether small messages could explain an idle port: each of its ranks has
// another port that was busy, perhaps with small ones. Libraries stripe only large messages.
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
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(rank int) bool { return !r[rank].sampled() })
}

// ranks returns how many ranks the job had.
func (r Run) ranks() int {
	if r.Plan != nil {
		return r.Plan.Size()
	}
	return len(r.Before)
}
