package launch

import (
	"strconv"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// OpenMPThreads is the variable that holds a rank's number of threads.
const OpenMPThreads = "OMP_NUM_THREADS"

// OpenMPVariables gives a rank a thread for each of its cores, or of its hardware threads if those count. Ranks that
// share the same CPUs split the count and get no places, as all would pin their threads to the same first cores.
func OpenMPVariables(node *topology.Node, cpus cpuset.Set, sharers int, hardwareThreads bool) []Variable {
	count, places := node.CoresIn(cpus), "cores"
	if hardwareThreads {
		count, places = cpus.Len(), "threads"
	}
	variables := []Variable{set(OpenMPThreads, strconv.Itoa(max(1, count/sharers)))}
	if sharers == 1 {
		variables = append(variables, set("OMP_PLACES", places), set("OMP_PROC_BIND", "close"))
	}
	for i := range variables {
		variables[i].Stack, variables[i].Forced = OpenMP, true
	}
	return variables
}

// sharersOf counts the host's ranks that have a seat's CPUs, the seat's own included.
func sharersOf(layout *placement.Layout, seat *placement.Seat) (count int) {
	for i := range layout.Seats {
		if layout.Seats[i].CPUs.Equal(seat.CPUs) {
			count++
		}
	}
	return count
}
