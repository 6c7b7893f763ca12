package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Validate checks the node, and that each address is well formed and the only one of one of its ports.
func (m *Machine) Validate() error {
	if err := m.Node.Validate(); err != nil {
		return err
	}
	unaddressed := map[string]bool{}
	for _, port := range m.Node.Ports() {
		unaddressed[port.Name()] = true
	}
	for _, address := range m.Addresses {
		switch {
		case !unaddressed[address.Port]:
			return inconsistent(fmt.Errorf("port %.80q has two addresses, or has one but does not exist", address.Port))
		case address.GUID != "" && !isHexQuad(address.GUID):
			return inconsistent(fmt.Errorf("port %s has the malformed GUID %.40q", address.Port, address.GUID))
		case address.Leaf != Leaf{} && (!isHexQuad(address.Leaf.GUID) || badLabel(address.Leaf.Name)):
			return inconsistent(fmt.Errorf("the leaf of port %s has a malformed GUID or name", address.Port))
		}
		delete(unaddressed, address.Port)
	}
	return nil
}

// Validate checks everything that a planner indexes or divides by, and every
// name that reaches a launch line. The error is fault.TooLarge or fault.BadInput.
func (n *Node) Validate() error {
	if n == nil {
		return inconsistent(errors.New("it describes no node"))
	}
	if err := checkCounts(len(n.NUMA), len(n.Sockets), len(n.Cores), len(n.L3Caches), len(n.Ports()), len(n.GPUs)); err != nil {
		return err
	}
	if n.RemoteFactor != 0 && !ValidRemoteFactor(n.RemoteFactor) {
		return inconsistent(fmt.Errorf("its remote factor is %v", n.RemoteFactor))
	}
	for _, check := range []func() error{n.checkNUMA, n.checkCPUs, n.checkLatency, n.checkCards, n.checkGPUs} {
		if err := check(); err != nil {
			return inconsistent(err)
		}
	}
	return nil
}

func inconsistent(cause error) error {
	return fault.BadInput.Errorf("the topology is inconsistent: %s; read it again from the node itself", cause.Error())
}

func (n *Node) checkNUMA() error {
	if len(n.NUMA) == 0 {
		return errors.New("it has no NUMA node")
	}
	previous := -1
	for _, numa := range n.NUMA {
		if numa.ID <= previous || numa.ID >= cpuset.MaxCPUs {
			return fmt.Errorf("NUMA node %d is repeated, out of order or out of range", numa.ID)
		}
		previous = numa.ID
		if len(numa.Sockets) > len(n.Sockets) || slices.ContainsFunc(numa.Sockets, func(s int) bool { return s < 0 || s >= len(n.Sockets) }) {
			return fmt.Errorf("NUMA node %d is on a socket that does not exist", numa.ID)
		}
	}
	return nil
}

func (n *Node) checkCPUs() error {
	cpus := n.CPUs()
	inNUMA, inSockets, inL3 := cpuset.Union(n.Homes()...), cpuset.Union(n.Sockets...), cpuset.Union(n.L3Caches...)
	switch {
	case cpus.IsEmpty():
		return errors.New("it has no CPUs")
	case cpus.Overlap(cpuset.Range(0, cpuset.MaxCPUs-1)) != cpus.Len():
		return fmt.Errorf("it has CPU numbers above %d", cpuset.MaxCPUs-1)
	case slices.ContainsFunc(n.Cores, cpuset.Set.IsEmpty):
		return errors.New("a core has no CPUs")
	case totalLen(n.Cores) != cpus.Len():
		return errors.New("two cores share a CPU")
	case totalLen(n.Sockets) != inSockets.Len():
		return errors.New("two sockets share a CPU")
	case totalLen(n.L3Caches) != inL3.Len():
		return errors.New("two L3 caches share a CPU")
	case !inSockets.Covers(cpus):
		return fmt.Errorf("CPU %d is in no socket", cpus.Without(inSockets).First())
	case n.Allowed.IsEmpty():
		return errors.New("it allows no CPU of any NUMA node")
	case !inNUMA.Covers(n.Allowed):
		return fmt.Errorf("CPU %d is in no NUMA node", n.Allowed.Without(inNUMA).First())
	}
	if stray := cpuset.Union(inSockets, inL3, inNUMA).Without(cpus); !stray.IsEmpty() {
		return fmt.Errorf("CPU %d is in no core", stray.First())
	}
	return nil
}

func totalLen(sets []cpuset.Set) int {
	total := 0
	for _, set := range sets {
		total += set.Len()
	}
	return total
}

func (n *Node) checkLatency() error {
	if n.Latency == nil {
		return nil
	}
	if len(n.Latency) != len(n.NUMA) {
		return fmt.Errorf("the distance matrix has %d rows for %d NUMA nodes", len(n.Latency), len(n.NUMA))
	}
	for i, row := range n.Latency {
		if len(row) != len(n.NUMA) {
			return fmt.Errorf("NUMA node %d has %d distances to %d nodes", n.NUMA[i].ID, len(row), len(n.NUMA))
		}
		if slices.ContainsFunc(row, impossibleDistance) {
			return fmt.Errorf("NUMA node %d has a distance that is not from 1 to %d", n.NUMA[i].ID, maxDistance)
		}
	}
	return nil
}

func impossibleDistance(d int) bool { return d < 1 || d > maxDistance }

func (n *Node) checkCards() error {
	names := map[string]bool{}
	for _, card := range n.Cards {
		if err := n.checkAttachment(card.Attachment); err != nil {
			return err
		}
		if len(card.Ports) == 0 {
			return fmt.Errorf("card %s has no ports", card.PCI)
		}
		if !card.Link.possible() || !card.CapableLink.possible() {
			return fmt.Errorf("card %s has an impossible link speed", card.PCI)
		}
		for _, port := range card.Ports {
			if err := port.check(); err != nil {
				return err
			}
			name := port.Name()
			if names[name] {
				return fmt.Errorf("two ports are named %s", name)
			}
			names[name] = true
		}
	}
	return nil
}

func (s Speed) possible() bool { return s == UnknownSpeed || s >= minSpeed && s <= maxSpeed }

func (p Port) check() error {
	switch {
	case ValidateDeviceName(p.Device) != nil:
		return fmt.Errorf("the device name %.80q is empty, too long or not safe in a command line", p.Device)
	case p.Number < 1 || p.Number > maxPortNumber:
		return fmt.Errorf("%s has a port numbered %d", p.Device, p.Number)
	case p.Netdev != "" && ValidateDeviceName(p.Netdev) != nil:
		return fmt.Errorf("port %s has the unsafe interface name %.80q", p.Name(), p.Netdev)
	case p.PCI != "" && !IsPCIAddress(p.PCI):
		return fmt.Errorf("port %s has the malformed PCI address %.40q", p.Name(), p.PCI)
	case !slices.Contains([]PortState{Active, Down, Init, Armed, StateUnknown}, p.State):
		return fmt.Errorf("port %s has the state %.40q", p.Name(), p.State)
	case !p.Rate.possible():
		return fmt.Errorf("port %s has an impossible rate", p.Name())
	case !p.ReportedRate.possible():
		return fmt.Errorf("port %s reports an impossible rate", p.Name())
	case !slices.Contains(Networks(), p.Fabric.Network):
		return fmt.Errorf("port %s is on the unknown network %.40q", p.Name(), p.Fabric.Network)
	case p.Fabric.SubnetPrefix != "" && !isHexQuad(p.Fabric.SubnetPrefix):
		return fmt.Errorf("port %s has the malformed subnet prefix %.40q", p.Name(), p.Fabric.SubnetPrefix)
	case p.Fabric.ManagerGUID != "" && !isHexQuad(p.Fabric.ManagerGUID):
		return fmt.Errorf("port %s has the malformed subnet manager GUID %.40q", p.Name(), p.Fabric.ManagerGUID)
	case badLabel(p.Fabric.Name) || badLabel(p.Fabric.Dump) || badLabel(p.Fabric.Partitions) || badLabel(p.Driver):
		return fmt.Errorf("port %s has a fabric or driver name that is too long or not printable", p.Name())
	case p.KernelName != "" && ValidateDeviceName(p.KernelName) != nil:
		return fmt.Errorf("port %s has the unsafe kernel name %.80q", p.Name(), p.KernelName)
	case !slices.Contains([]Unfitness{"", ManagementOnly, BoardInternal, NoGID, NoAddress}, p.Unfit):
		return fmt.Errorf("port %s is unfit for the unknown reason %.40q", p.Name(), p.Unfit)
	case p.Cable < 0 || p.Cable > MaxPorts || p.BondMembers < 0:
		return fmt.Errorf("port %s has an impossible cable number or count of bond members", p.Name())
	}
	return nil
}

func (n *Node) checkGPUs() error {
	type runtimeName struct {
		vendor GPUVendor
		index  int
	}
	taken := map[runtimeName]bool{}
	for _, gpu := range n.GPUs {
		if err := n.checkAttachment(gpu.Attachment); err != nil {
			return err
		}
		name := runtimeName{gpu.Vendor, gpu.Index}
		switch {
		case gpu.Vendor != NVIDIA && gpu.Vendor != AMD && gpu.Vendor != Intel:
			return fmt.Errorf("GPU %s has the unknown vendor %.40q", gpu.PCI, gpu.Vendor)
		case gpu.Index < 0 || gpu.Index >= MaxGPUs || taken[name]:
			return fmt.Errorf("GPU %s has the repeated or impossible index %d", gpu.PCI, gpu.Index)
		}
		taken[name] = true
	}
	return nil
}

func (n *Node) checkAttachment(a Attachment) error {
	if a.PCI != "" && !IsPCIAddress(a.PCI) {
		return fmt.Errorf("%.40q is not a PCI address", a.PCI)
	}
	if len(a.Bridges) > maxBridges || slices.ContainsFunc(a.Bridges, badLabel) {
		return fmt.Errorf("device %s has over %d bridges above it, or one with a malformed name", a.PCI, maxBridges)
	}
	if len(a.NUMA) > len(n.NUMA) {
		return fmt.Errorf("device %s is on more NUMA nodes than exist", a.PCI)
	}
	for _, id := range a.NUMA {
		if _, found := slices.BinarySearchFunc(n.NUMA, id, func(numa NUMANode, id int) int { return cmp.Compare(numa.ID, id) }); !found {
			return fmt.Errorf("device %s is on NUMA node %d, which does not exist", a.PCI, id)
		}
	}
	return nil
}
