package sysfs

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const nodeDir = "sys/devices/system/node"

func nodePath(id int) string { return nodeDir + "/node" + strconv.Itoa(id) }

// readNUMA reads the nodes and their distances. online is empty if only the nodes can tell the CPUs.
func (t *tree) readNUMA(inventory *topology.Inventory, online cpuset.Set) error {
	members, err := t.nodeCPUs(online)
	if err != nil {
		return err
	}
	ids := slices.Sorted(maps.Keys(members))
	inventory.Matrix = t.distances(ids)
	for _, id := range ids {
		inventory.NUMA = append(inventory.NUMA, topology.NUMANode{ID: id, CPUs: members[id]})
	}
	t.addCPUsToMemoryNodes(inventory.NUMA, inventory.Matrix)
	return nil
}

// distances returns no matrix unless every node has a whole row.
func (t *tree) distances(ids []int) topology.Matrix {
	matrix := topology.Matrix{IDs: ids}
	for _, id := range ids {
		row := strings.Fields(t.text(nodePath(id) + "/distance"))
		if len(row) != len(ids) {
			return topology.Matrix{}
		}
		for _, cell := range row {
			distance, _ := strconv.Atoi(cell)
			matrix.Values = append(matrix.Values, distance)
		}
	}
	return matrix
}

// nodeCPUs returns each node's CPUs by its ID. The kernel says it three times, and a partial
// copy may keep any one: as a list, as links from the node, and as a link from each CPU.
func (t *tree) nodeCPUs(online cpuset.Set) (map[int]cpuset.Set, error) {
	ids := t.numbered(nodeDir, "node")
	if err := topology.CheckCount("NUMA nodes", len(ids), topology.MaxNUMANodes); err != nil {
		return nil, err
	}
	members := map[int]cpuset.Set{}
	var unlisted []int
	for _, id := range ids {
		dir := nodePath(id)
		members[id] = t.set(dir+"/cpulist", dir+"/cpumap")
		if members[id].IsEmpty() && !t.blank(dir+"/cpulist") {
			members[id] = cpuset.Of(t.numbered(dir, "cpu")...)
			unlisted = append(unlisted, id)
		}
	}
	unassigned := func() cpuset.Set { return online.Without(cpuset.Union(slices.Collect(maps.Values(members))...)) }
	for cpu := range unassigned().All() {
		if homes := t.numbered(cpuPath(cpu), "node"); len(homes) == 1 {
			members[homes[0]] = cpuset.Union(members[homes[0]], cpuset.Of(cpu))
		}
	}
	unlisted = slices.DeleteFunc(unlisted, func(id int) bool { return !members[id].IsEmpty() })
	switch rest := unassigned(); {
	case rest.IsEmpty() || len(unlisted) == 0:
	case len(unlisted) == 1:
		members[unlisted[0]] = rest
	default:
		return nil, fault.BadInput.Errorf("nothing says which NUMA node has CPUs %.100s, as %s/cpulist is missing or garbled; "+
			"save the node again with 'railyard capture DIR'", rest, nodePath(unlisted[0]))
	}
	return members, topology.CheckCount("NUMA nodes", len(members), topology.MaxNUMANodes)
}

// addCPUsToMemoryNodes gives a node of memory alone, such as HBM, the CPUs that it serves, as hwloc does.
func (t *tree) addCPUsToMemoryNodes(nodes []topology.NUMANode, matrix topology.Matrix) {
	own := slices.Clone(nodes)
	for i, numa := range own {
		if !numa.CPUs.IsEmpty() {
			continue
		}
		served := t.numbered(nodePath(numa.ID)+"/access1/initiators", "node")
		if len(served) == 0 {
			served = t.numbered(nodePath(numa.ID)+"/access0/initiators", "node")
		}
		if len(served) == 0 && matrix.Values != nil {
			served = nearestNodes(matrix, i)
		}
		// A CPU counts as being in the first node that lists it, so only a later node may list it too.
		for _, other := range own[:i] {
			if slices.Contains(served, other.ID) {
				nodes[i].CPUs = cpuset.Union(nodes[i].CPUs, other.CPUs)
			}
		}
	}
}

// nearestNodes returns the nodes nearest to the one at that position, unless all are equally near.
func nearestNodes(matrix topology.Matrix, from int) []int {
	size := len(matrix.IDs)
	row := slices.Clone(matrix.Values[from*size:][:size])
	row[from] = math.MaxInt
	least := slices.Min(row)
	var nearest []int
	for to, distance := range row {
		if distance == least {
			nearest = append(nearest, matrix.IDs[to])
		}
	}
	if len(nearest) == size-1 {
		return nil
	}
	return nearest
}
