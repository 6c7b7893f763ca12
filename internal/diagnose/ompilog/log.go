// Package ompilog reads what Open MPI 1.8 to 4.1 print about their choice of
// devices, and judges that choice against the true distances.
//
// Parse reads a log. Explain puts its ranks on their CPUs, plans ports for those
// CPUs, and compares each rank's devices with the distances in that plan.
package ompilog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// Log is what one run of mpirun said about devices and bindings.
type Log struct {
	ranks map[int]*rank
	// processes goes by host and process ID, or by host and rank where the lines have no ID.
	processes map[origin]*process
	// bindings goes by their text, which like hosts repeat.
	bindings map[string]*binding
}

// rank is what a log says of one rank. Either pointer may be nil.
type rank struct {
	host    string
	binding *binding
	process *process
}

// process is what the openib BTL of one process said.
type process struct {
	origin
	// unbound is set when Open MPI measured nothing because it took the process to be unbound.
	unbound  bool
	readings []reading
	// used and skipped name devices.
	used, skipped []string
	// measuring is the device that the next distance belongs to.
	measuring string
}

// reading is a distance as Open MPI printed it. The device is empty when the log does not name it.
type reading struct {
	device string
	value  float64
}

// rank returns the entry of a rank that a line of that host names.
func (l *Log) rank(number int, host string) *rank {
	r := cmp.Or(l.ranks[number], &rank{})
	l.ranks[number], r.host = r, cmp.Or(r.host, host)
	return r
}

// size returns the fewest ranks that the job can have had.
func (l *Log) size() int {
	size := len(l.processes)
	for number := range l.ranks {
		size = max(size, number+1)
	}
	return size
}

// NamesHosts reports whether any line says which host wrote it.
func (l *Log) NamesHosts() bool { return len(l.hosts(0)) > 0 }

// hosts lists the hosts in order of their lowest rank, with a slot for each rank that the
// log shows there. If that does not make a job of the size, its ranks are spread evenly.
func (l *Log) hosts(size int) (hosts []mapping.Host) {
	var ranksOn lists.Groups[string, int]
	for _, number := range slices.Sorted(maps.Keys(l.ranks)) {
		ranksOn.Add(l.ranks[number].host, number)
	}
	processesOn := map[string]int{}
	for _, p := range l.processes {
		processesOn[p.host]++
	}
	for _, host := range slices.Sorted(maps.Keys(processesOn)) {
		ranksOn.Add(host)
	}
	shown := 0
	for host, ranks := range ranksOn.All() {
		if slots := max(len(ranks), processesOn[host]); host != "" {
			hosts, shown = append(hosts, mapping.Host{Name: host, Slots: slots}), shown+slots
		}
	}
	for i := range hosts {
		if len(hosts) == 1 {
			hosts[i].Slots = 0
		} else if shown != size {
			hosts[i].Slots = (size + len(hosts) - 1) / len(hosts)
		}
	}
	return hosts
}
