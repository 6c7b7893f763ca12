// Package topology models a cluster node: sockets, NUMA nodes, cores, cards,
// ports and GPUs, and the distances between them.
//
// CPU and NUMA numbers are the operating system's. A socket is named by its
// position in Node.Sockets.
//
// A reader of hwloc's XML or of sysfs fills an Inventory with raw facts, and Assemble turns that into a
// Machine: a Node, which like hosts share, and the addresses that only this host has. A Host is a machine
// under its name in a cluster, with drains and site rules applied. Plans are made from Hosts.
package topology

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Node is one kind of machine in one state. It holds nothing that tells like
// hosts apart (host name, LIDs, GUIDs), so that they can share one value, which
// must not change once it is shared.
type Node struct {
	// Sockets, Cores and L3Caches are in hwloc's logical order. A socket has no
	// CPUs when the export was made inside a job that had none there.
	Sockets  []cpuset.Set
	Cores    []cpuset.Set
	L3Caches []cpuset.Set
	// Allowed holds the CPUs that jobs may use, each of which is in a NUMA node.
	// A cgroup may make it less than CPUs.
	Allowed cpuset.Set
	// NUMA is in order of ID.
	NUMA []NUMANode
	// Latency is the firmware's matrix, Latency[from][to] by position in NUMA,
	// on the ACPI scale. It is nil when the firmware gives none.
	Latency [][]int
	// Cards and GPUs are in PCI order.
	Cards []Card
	GPUs  []GPU
	// IOUnknown is set when the source holds no I/O devices at all, as after
	// lstopo --no-io, so that having no cards says nothing about the machine.
	IOUnknown bool
	// Slingshot is set when the node has a Slingshot adapter, which is no verbs device and is not planned.
	Slingshot bool
	// RemoteFactor is the speed of a byte that crosses sockets, against one that does not.
	// It is zero unless a site rule gives it, and RemoteFactorSetBy then names the rule.
	RemoteFactor      float64
	RemoteFactorSetBy string
}

// NUMANode is a bank of memory and the CPUs beside it.
type NUMANode struct {
	ID int
	// CPUs is empty for GPU memory, and may repeat another node's for HBM.
	CPUs cpuset.Set
	// Sockets holds positions in Node.Sockets: several when memory is
	// interleaved, none when the node hangs off no socket.
	Sockets []int
}

// CPUs returns all of the node's CPUs.
func (n *Node) CPUs() cpuset.Set { return cpuset.Union(n.Cores...) }

// Threads returns all of the node's CPUs in hwloc's logical order: the threads of each core in turn.
func (n *Node) Threads() []int {
	var threads []int
	for _, core := range n.Cores {
		threads = slices.AppendSeq(threads, core.All())
	}
	return threads
}

// CoresIn counts the cores that have any of the CPUs.
func (n *Node) CoresIn(cpus cpuset.Set) int {
	count := 0
	for _, core := range n.Cores {
		if core.Intersects(cpus) {
			count++
		}
	}
	return count
}

// NUMAIndex returns the position in NUMA of the node with that ID, or -1.
func (n *Node) NUMAIndex(id int) int {
	return slices.IndexFunc(n.NUMA, func(numa NUMANode) bool { return numa.ID == id })
}

// Homes returns the CPUs of each NUMA node, with every CPU counted once: in the
// first node that has it, which is the DRAM where HBM repeats its CPUs.
func (n *Node) Homes() []cpuset.Set {
	homes := make([]cpuset.Set, len(n.NUMA))
	var seen cpuset.Set
	for i, numa := range n.NUMA {
		homes[i] = numa.CPUs.Without(seen)
		seen = cpuset.Union(seen, numa.CPUs)
	}
	return homes
}

// NUMAOf returns the IDs of the NUMA nodes that the CPUs are in, each CPU counted as in Homes.
func (n *Node) NUMAOf(cpus cpuset.Set) []int {
	ids := []int{}
	for _, numa := range n.NUMA {
		if numa.CPUs.Covers(cpus) && !cpus.IsEmpty() {
			return append(ids, numa.ID)
		}
		if numa.CPUs.Intersects(cpus) {
			ids, cpus = append(ids, numa.ID), cpus.Without(numa.CPUs)
		}
	}
	return ids
}

// LiftCgroup allows jobs every CPU. It is for a process that reads a node for others,
// such as the agent: its own cgroup says nothing of what their jobs may use.
func (n *Node) LiftCgroup() { n.Allowed = cpuset.Union(n.Homes()...) }

// RequirePorts refuses a node whose source says nothing of its ports. hosts names it in the message.
func (n *Node) RequirePorts(hosts string) error {
	if !n.IOUnknown {
		return nil
	}
	return fault.BadInput.Errorf("the topology of %s lists no I/O devices, so its ports are unknown; export it again with 'lstopo --of xml --whole-io', without --no-io", hosts)
}

// WithOwnCards returns a copy whose cards and ports may be changed without touching n.
func (n *Node) WithOwnCards() *Node {
	clone := *n
	clone.Cards = slices.Clone(n.Cards)
	for i := range clone.Cards {
		clone.Cards[i].Ports = slices.Clone(clone.Cards[i].Ports)
	}
	return &clone
}
