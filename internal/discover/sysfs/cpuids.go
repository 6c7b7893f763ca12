package sysfs

import (
	"slices"
	"strconv"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// noID is also what the kernel writes for an ID that it does not know.
const noID = -1

// cpuID is where a CPU is. A core's number may repeat in each die or NUMA node of a socket.
type cpuID struct{ socket, die, node, core int }

// cpuIDs groups the CPUs of a copy that lacks the lists of siblings. It costs three files for each CPU.
type cpuIDs struct {
	of      map[int]cpuID
	sockets map[int][]int
	cores   map[cpuID][]int
}

func (t *tree) cpuIDs(cpus cpuset.Set, nodes []topology.NUMANode) cpuIDs {
	ids := cpuIDs{map[int]cpuID{}, map[int][]int{}, map[cpuID][]int{}}
	for cpu := range cpus.All() {
		home := slices.IndexFunc(nodes, func(numa topology.NUMANode) bool { return numa.CPUs.Has(cpu) })
		dir := cpuPath(cpu) + "/topology"
		if _, exists := t.list(dir); !exists && home >= 0 {
			// A copy that followed the node's links has the CPU's files there.
			dir = nodePath(nodes[home].ID) + "/cpu" + strconv.Itoa(cpu) + "/topology"
		}
		read := func(file string) int {
			if id, stated := t.number(dir + "/" + file); stated {
				return id
			}
			return noID
		}
		id := cpuID{socket: read("physical_package_id"), die: read("die_id"), node: home, core: read("core_id")}
		ids.of[cpu] = id
		if id.socket != noID {
			ids.sockets[id.socket] = append(ids.sockets[id.socket], cpu)
		}
		if id.core != noID {
			ids.cores[id] = append(ids.cores[id], cpu)
		}
	}
	return ids
}

func (ids cpuIDs) socketOf(cpu int) cpuset.Set { return cpuset.Of(ids.sockets[ids.of[cpu].socket]...) }
func (ids cpuIDs) coreOf(cpu int) cpuset.Set   { return cpuset.Of(ids.cores[ids.of[cpu]]...) }
