package sysfs

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const cpuDir = "sys/devices/system/cpu"

func cpuPath(cpu int) string { return cpuDir + "/cpu" + strconv.Itoa(cpu) }

// readCPUs opens one file for each core, cache and socket, not for each CPU.
// ghw opens every cache of every CPU, which is too slow to do once per task
// (see BenchmarkRead), and finds no nodes where hugepage files are missing.
func (t *tree) readCPUs(inventory *topology.Inventory) error {
	cpus := t.onlineCPUs()
	if err := t.readNUMA(inventory, cpus); err != nil {
		return err
	}
	nodes := lists.Map(inventory.NUMA, func(numa topology.NUMANode) cpuset.Set { return numa.CPUs })
	if cpus.IsEmpty() {
		cpus = t.withoutOffline(cpuset.Union(nodes...).Slice())
	}
	ids := sync.OnceValue(func() cpuIDs { return t.cpuIDs(cpus, inventory.NUMA) })
	sockets := partition(cpus, func(cpu int) cpuset.Set {
		if socket := t.siblings(cpu, "core_siblings", "package_cpus"); !socket.IsEmpty() {
			return socket
		}
		return ids().socketOf(cpu)
	})
	cores := partition(cpus, func(cpu int) cpuset.Set {
		core := t.siblings(cpu, "thread_siblings", "core_cpus")
		if core.IsEmpty() {
			core = ids().coreOf(cpu)
		}
		return cpuset.Union(core, cpuset.Of(cpu))
	})
	var l3Caches, l2Caches []cpuset.Set
	for _, socket := range sockets {
		l3Caches = append(l3Caches, t.caches(socket, 3, nil)...)
		l2Caches = append(l2Caches, t.caches(socket, 2, cores)...)
	}
	sortLogically(cores, slices.Concat(sockets, nodes, l3Caches, l2Caches))
	inventory.CPUs, inventory.Cores = cpus, cores
	inventory.Sockets, inventory.L3Caches = inOrderOf(cores, sockets), inOrderOf(cores, l3Caches)
	return nil
}

func (t *tree) onlineCPUs() cpuset.Set {
	if online := t.set(cpuDir+"/online", ""); !online.IsEmpty() {
		return online
	}
	return t.withoutOffline(t.numbered(cpuDir, "cpu"))
}

func (t *tree) withoutOffline(cpus []int) cpuset.Set {
	return cpuset.Of(slices.DeleteFunc(cpus, func(cpu int) bool { return t.text(cpuPath(cpu)+"/online") == "0" })...)
}

// siblings reads a topology file, which has an old and a new name.
func (t *tree) siblings(cpu int, oldName, newName string) cpuset.Set {
	dir := cpuPath(cpu) + "/topology/"
	if set := t.set(dir+oldName+"_list", dir+oldName); !set.IsEmpty() {
		return set
	}
	return t.set(dir+newName+"_list", dir+newName)
}

// partition splits cpus into groups, asking only the first CPU of each for its own.
func partition(cpus cpuset.Set, groupOf func(cpu int) cpuset.Set) []cpuset.Set {
	var groups []cpuset.Set
	rest := cpus
	for cpu := range cpus.All() {
		if !rest.Has(cpu) {
			continue
		}
		if group := groupOf(cpu).Intersect(rest); !group.IsEmpty() {
			groups, rest = append(groups, group), rest.Without(group)
		}
	}
	return groups
}

// caches returns a socket's caches of one level; none if the first is private to one of cores.
func (t *tree) caches(socket cpuset.Set, level int, cores []cpuset.Set) []cpuset.Set {
	// Level 1 usually takes two indexes, which makes the index equal to the level.
	for _, index := range []int{level, level - 1, level + 1} {
		dir := "/cache/index" + strconv.Itoa(index)
		if found, _ := t.number(cpuPath(socket.First()) + dir + "/level"); found != level {
			continue
		}
		sharers := func(cpu int) cpuset.Set {
			return t.set(cpuPath(cpu)+dir+"/shared_cpu_list", cpuPath(cpu)+dir+"/shared_cpu_map")
		}
		if cores != nil && slices.ContainsFunc(cores, sharers(socket.First()).Equal) {
			return nil
		}
		return partition(socket, sharers)
	}
	return nil
}

// sortLogically puts cores in hwloc's order: a walk of the tree that the groups
// form, in which siblings are in order of their first CPU.
func sortLogically(cores, groups []cpuset.Set) {
	slices.SortStableFunc(groups, func(a, b cpuset.Set) int { return cmp.Compare(b.Len(), a.Len()) })
	paths := make(map[int][]int, len(cores))
	for _, core := range cores {
		first := core.First()
		var path []int
		for _, group := range groups {
			if group.Has(first) {
				path = append(path, group.First())
			}
		}
		paths[first] = append(path, first)
	}
	slices.SortStableFunc(cores, func(a, b cpuset.Set) int { return slices.Compare(paths[a.First()], paths[b.First()]) })
}

// inOrderOf returns the groups in the order in which the cores meet them.
func inOrderOf(cores, groups []cpuset.Set) []cpuset.Set {
	var ordered []cpuset.Set
	for _, core := range cores {
		if i := slices.IndexFunc(groups, core.Intersects); i >= 0 {
			ordered = append(ordered, groups[i])
			groups = slices.Delete(groups, i, i+1)
		}
	}
	return ordered
}
