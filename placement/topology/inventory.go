package topology

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Inventory is the raw facts that a reader found. Assemble draws the
// conclusions, so that every source of one machine gives the same Node.
type Inventory struct {
	Hostname string
	Board    Board
	// CPUs holds all CPUs, and Allowed those that the cgroup permits.
	CPUs, Allowed cpuset.Set
	// Sockets, Cores and L3Caches are in hwloc's logical order, and may be incomplete.
	Sockets, Cores, L3Caches []cpuset.Set
	// NUMA is in any order. Sockets is needed only for a node without CPUs.
	NUMA      []NUMANode
	Matrix    Matrix
	Devices   []RDMADevice
	Displays  []Display
	IOUnknown bool
	Slingshot bool
}

// Matrix is the distances between the NUMA nodes IDs, row by row. With nil IDs, the rows are in the order of Inventory.NUMA.
type Matrix struct {
	IDs    []int
	Values []int
}

// Assemble returns the machine that the inventory describes, validated. It takes over the inventory's slices.
func (inv Inventory) Assemble() (*Machine, error) {
	if err := inv.CheckCounts(); err != nil {
		return nil, err
	}
	node := &Node{IOUnknown: inv.IOUnknown, Slingshot: inv.Slingshot}
	if inv.Matrix.IDs == nil {
		inv.Matrix.IDs = lists.Map(inv.NUMA, func(numa NUMANode) int { return numa.ID })
	}
	inv.placeCPUs(node)
	node.Latency = inv.Matrix.over(node.NUMA)
	machine := &Machine{Node: node, Board: inv.Board}
	// An odd host name is no reason to refuse the hardware.
	if ValidateHostName(inv.Hostname) == nil {
		machine.Hostname = inv.Hostname
	}
	locate := node.locator()
	node.Cards, machine.Addresses = assembleCards(inv.Devices, locate)
	alone := []Host{{Topology: node, Addresses: machine.Addresses}}
	MarkRepeatedLIDs(alone)
	node.Cards = alone[0].Topology.Cards
	node.GPUs = assembleGPUs(inv.Displays, locate)
	if err := machine.Validate(); err != nil {
		return nil, err
	}
	return machine, nil
}

// placeCPUs fills in the levels that the source leaves out.
func (inv Inventory) placeCPUs(node *Node) {
	node.NUMA = inv.NUMA
	if len(node.NUMA) == 0 {
		node.NUMA = []NUMANode{{ID: 0, CPUs: inv.CPUs}}
	}
	slices.SortStableFunc(node.NUMA, func(a, b NUMANode) int { return cmp.Compare(a.ID, b.ID) })
	for i := range node.NUMA {
		node.NUMA[i].CPUs = node.NUMA[i].CPUs.Intersect(inv.CPUs)
	}
	homes := node.Homes()
	// Nothing says how far anything is from a CPU whose NUMA node the source hides.
	node.Allowed = inv.Allowed.Intersect(cpuset.Union(homes...))

	node.Sockets = inv.present(inv.Sockets)
	loose := inv.CPUs.Without(cpuset.Union(node.Sockets...))
	for _, group := range append(slices.Clip(homes), inv.CPUs) {
		if group.Intersects(loose) {
			node.Sockets = append(node.Sockets, group.Intersect(loose))
			loose = loose.Without(group)
		}
	}

	node.L3Caches = slices.DeleteFunc(inv.present(inv.L3Caches), cpuset.Set.IsEmpty)
	node.Cores = slices.DeleteFunc(inv.present(inv.Cores), cpuset.Set.IsEmpty)
	loose = inv.CPUs.Without(node.CPUs())
	for _, socket := range node.Sockets {
		for cpu := range socket.Intersect(loose).All() {
			node.Cores = append(node.Cores, cpuset.Of(cpu))
		}
		loose = loose.Without(socket)
	}

	for i := range node.NUMA {
		numa := &node.NUMA[i]
		if !numa.CPUs.IsEmpty() {
			numa.Sockets = node.socketsWith(numa.CPUs)
		}
		// Extra memory that serves the whole machine, such as a CXL expander,
		// would otherwise put every card on every socket.
		if homes[i].IsEmpty() && len(numa.Sockets) > 1 {
			numa.Sockets = nil
		}
	}
}

// present drops the CPUs that the machine does not have, such as offline ones.
func (inv Inventory) present(sets []cpuset.Set) []cpuset.Set {
	for i := range sets {
		sets[i] = sets[i].Intersect(inv.CPUs)
	}
	return sets
}

func (n *Node) socketsWith(cpus cpuset.Set) []int {
	var sockets []int
	for i, socket := range n.Sockets {
		if socket.Intersects(cpus) {
			sockets = append(sockets, i)
		}
	}
	return sockets
}

// over returns the matrix by position in nodes, or nil if it lacks one of them or makes no sense.
func (m Matrix) over(nodes []NUMANode) [][]int {
	// One node has no distances to tell, and hwloc writes no matrix for it.
	if len(nodes) < 2 || len(m.Values) != len(m.IDs)*len(m.IDs) {
		return nil
	}
	positions := make([]int, len(nodes))
	for i, numa := range nodes {
		if positions[i] = slices.Index(m.IDs, numa.ID); positions[i] < 0 {
			return nil
		}
	}
	rows := make([][]int, len(nodes))
	for i, from := range positions {
		rows[i] = lists.Map(positions, func(to int) int { return m.Values[from*len(m.IDs)+to] })
		if slices.ContainsFunc(rows[i], impossibleDistance) {
			return nil
		}
	}
	return rows
}

// locator returns the function that turns what firmware claims into a device's
// attachment. Firmware that does not know a device's place calls the whole machine local.
func (n *Node) locator() func(Function) Attachment {
	var all, places []int
	withCPUs := 0
	for i, home := range n.Homes() {
		all = append(all, n.NUMA[i].ID)
		if !home.IsEmpty() {
			withCPUs++
		}
		if !home.IsEmpty() || len(n.NUMA[i].Sockets) > 0 && n.NUMA[i].CPUs.IsEmpty() {
			places = append(places, n.NUMA[i].ID)
		}
	}
	return func(f Function) Attachment {
		attachment := Attachment{PCI: f.PCI, Bridges: f.Bridges}
		for _, numa := range n.NUMA {
			if f.Nodes.Has(numa.ID) || f.Nodes.IsEmpty() && f.CPUs.Intersects(numa.CPUs) {
				attachment.NUMA = append(attachment.NUMA, numa.ID)
			}
		}
		everywhere := !slices.ContainsFunc(places, func(id int) bool {
			_, claimed := slices.BinarySearch(attachment.NUMA, id)
			return !claimed
		})
		switch {
		case withCPUs > 1 && everywhere:
			attachment.NUMA = nil
		case withCPUs == 1 && !attachment.LocalityKnown():
			attachment.NUMA = all
		}
		return attachment
	}
}
