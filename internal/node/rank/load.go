package rank

import (
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Load is the traffic on each port, by the port's name. One rank sends 1 in all.
type Load map[string]float64

// Add adds another load, which may have come from a file that anyone could have filled with any numbers.
func (l Load) Add(other Load) {
	for port, ranks := range other {
		if ranks > 0 {
			l[port] += min(ranks, cpuset.MaxCPUs)
		}
	}
}

// loadOf returns the traffic of a layout's ranks. Some libraries use only a rank's home port and
// others all its ports, so half is counted each way: ports a and b, with home a, give 0.75 and 0.25.
func loadOf(layout *placement.Layout) Load {
	load, ports := Load{}, layout.Node.Ports()
	for _, seat := range layout.Seats {
		for i, p := range seat.Ports {
			load[ports[p].Name()] += 0.5 / float64(len(seat.Ports))
			if i == seat.Home {
				load[ports[p].Name()] += 0.5
			}
		}
	}
	return load
}
