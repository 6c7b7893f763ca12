// Package ompilog reads what Open MPI 1.8 to 4.1 print about their choice of
// devices, and judges that choice against the true distances.
//
// Parse reads a log. Explain puts its ranks on their CPUs, plans ports for those
// CPUs, and compares each rank's devices with the distances in that plan.
package ompilog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/railyard-hpc/railyard/placement/mapping"
)

// Log is what one run of mpirun said about devices and bindings.
type Log struct {
	ranks map[int]*rank
	// unranked holds the processes that never told their rank, by host and process ID.
	unranked []*process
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
	// used holds device or device:port names.
	used    []string
	skipped []string
	// measuring is the device that the next distance belongs to.
	measuring string
}

// said returns a key that is equal for processes that logged the same. It is empty for nil.
func (p *process) said() string {
	if p == nil {
		return ""
	}
	return fmt.Sprint(p.unbound, p.readings, p.used, p.skipped)
}

// reading is a distance as Open MPI printed it. The device is empty when the log does not name it.
type reading struct {
	device string
	value  float64
}

// size returns the fewest ranks that the job can have had.
func (l *Log) size() int {
	size, processes := 0, len(l.unranked)
	for number, r := range l.ranks {
		size = max(size, number+1)
		if r.process != nil {
			processes++
		}
	}
	return max(size, processes)
}

// NamesHosts reports whether any line says which host wrote it.
func (l *Log) NamesHosts() bool { return len(l.hosts()) > 0 }

// hosts lists the hosts in order of their lowest rank, with a slot for each rank that the log shows there.
func (l *Log) hosts() []mapping.Host {
	var names []string
	ranks, processes := map[string]int{}, map[string]int{}
	meet := func(host string) {
		if host != "" && ranks[host]+processes[host] == 0 {
			names = append(names, host)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(l.ranks)) {
		r := l.ranks[number]
		meet(r.host)
		ranks[r.host]++
		if r.process != nil {
			processes[r.host]++
		}
	}
	for _, process := range l.unranked {
		meet(process.host)
		processes[process.host]++
	}
	hosts := make([]mapping.Host, len(names))
	for i, name := range names {
		hosts[i] = mapping.Host{Name: name, Slots: max(ranks[name], processes[name])}
	}
	return hosts
}

func byHostAndPID(a, b *process) int {
	return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.pid, b.pid))
}
