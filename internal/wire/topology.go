package wire

import (
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// EncodeMachine converts a machine, which may be nil.
func EncodeMachine(machine *topology.Machine) *pb.Machine {
	if machine == nil {
		return nil
	}
	return &pb.Machine{
		Topology: EncodeTopology(machine.Node), Addresses: EncodeAddresses(machine.Addresses),
		Board: EncodeBoard(machine.Board), Problems: EncodeProblems(machine.Problems),
	}
}

// DecodeMachine is the reverse of EncodeMachine, but for the source's own name
// for the host, which is not sent. The registry validates the topology as it registers it.
func DecodeMachine(m *pb.Machine) (*topology.Machine, error) { return decode(m, (*decoder).machine) }

func (d *decoder) machine(m *pb.Machine) *topology.Machine {
	if m == nil {
		return nil
	}
	machine := &topology.Machine{Addresses: DecodeAddresses(m.GetAddresses()), Board: DecodeBoard(m.GetBoard()), Problems: d.problems(m.GetProblems())}
	if m.GetTopology() != nil {
		machine.Node = d.topology(m.GetTopology())
	}
	return machine
}

// EncodeAddresses converts a host's addresses.
func EncodeAddresses(addresses []topology.Address) []*pb.Address {
	return each(addresses, func(a topology.Address) *pb.Address {
		m := &pb.Address{Port: a.Port, Lid: unlessZero(a.LID), Guid: unlessZero(a.GUID)}
		if a.Leaf != (topology.Leaf{}) {
			m.Leaf = &pb.Leaf{Guid: a.Leaf.GUID, Name: a.Leaf.Name, Port: narrow(a.Leaf.Port)}
		}
		return m
	})
}

// DecodeAddresses is the reverse of EncodeAddresses.
func DecodeAddresses(list []*pb.Address) []topology.Address {
	return each(list, func(m *pb.Address) topology.Address {
		leaf := topology.Leaf{GUID: m.GetLeaf().GetGuid(), Name: m.GetLeaf().GetName(), Port: int(m.GetLeaf().GetPort())}
		return topology.Address{Port: m.GetPort(), LID: m.GetLid(), GUID: m.GetGuid(), Leaf: leaf}
	})
}

// EncodeTopology converts a topology, which may be nil.
func EncodeTopology(node *topology.Node) *pb.Topology {
	if node == nil {
		return nil
	}
	return &pb.Topology{
		Sockets:     each(node.Sockets, cpuset.Set.String),
		Cores:       each(node.Cores, cpuset.Set.String),
		L3Caches:    each(node.L3Caches, cpuset.Set.String),
		AllowedCpus: node.Allowed.String(),
		NumaNodes: each(node.NUMA, func(numa topology.NUMANode) *pb.NumaNode {
			return &pb.NumaNode{Id: narrow(numa.ID), Cpus: numa.CPUs.String(), Sockets: each(numa.Sockets, narrow)}
		}),
		Latency:   each(node.Latency, func(row []int) *pb.LatencyRow { return &pb.LatencyRow{Distances: each(row, narrow)} }),
		Cards:     each(node.Cards, encodeCard),
		Gpus:      each(node.GPUs, encodeGPU),
		IoUnknown: node.IOUnknown,
		Slingshot: node.Slingshot,

		RemoteFactor:      unlessZero(node.RemoteFactor),
		RemoteFactorSetBy: node.RemoteFactorSetBy,
	}
}

// MarshalTopology is EncodeTopology down to bytes.
func MarshalTopology(node *topology.Node) ([]byte, error) { return proto.Marshal(EncodeTopology(node)) }

// UnmarshalTopology is the reverse of MarshalTopology.
func UnmarshalTopology(data []byte) (*topology.Node, error) {
	var m pb.Topology
	if err := proto.Unmarshal(data, &m); err != nil {
		return nil, err
	}
	return decode(&m, (*decoder).validTopology)
}

// DecodeKeptTopology is for what a store vouches for, and does not validate. That was valid
// when it was kept, and must still open after the rules have been tightened.
func DecodeKeptTopology(m *pb.Topology) (*topology.Node, error) {
	return decode(m, (*decoder).topology)
}

func (d *decoder) validTopology(m *pb.Topology) *topology.Node {
	node := d.topology(m)
	if d.err == nil {
		d.check(node.Validate())
	}
	return node
}

func (d *decoder) topology(m *pb.Topology) *topology.Node {
	return &topology.Node{
		Sockets:  each(m.GetSockets(), d.cpus),
		Cores:    each(m.GetCores(), d.cpus),
		L3Caches: each(m.GetL3Caches(), d.cpus),
		Allowed:  d.cpus(m.GetAllowedCpus()),
		NUMA: each(m.GetNumaNodes(), func(numa *pb.NumaNode) topology.NUMANode {
			return topology.NUMANode{ID: widen(numa.GetId()), CPUs: d.cpus(numa.GetCpus()), Sockets: each(numa.GetSockets(), widen)}
		}),
		Latency:   each(m.GetLatency(), func(row *pb.LatencyRow) []int { return each(row.GetDistances(), widen) }),
		Cards:     each(m.GetCards(), d.card),
		GPUs:      each(m.GetGpus(), d.gpu),
		IOUnknown: m.GetIoUnknown(),
		Slingshot: m.GetSlingshot(),

		RemoteFactor:      d.measure(m.GetRemoteFactor(), "remote_factor"),
		RemoteFactorSetBy: m.GetRemoteFactorSetBy(),
	}
}

func encodeAttachment(a topology.Attachment) *pb.Attachment {
	return &pb.Attachment{Pci: a.PCI, Bridges: a.Bridges, Numa: each(a.NUMA, narrow)}
}

func decodeAttachment(m *pb.Attachment) topology.Attachment {
	return topology.Attachment{PCI: m.GetPci(), Bridges: m.GetBridges(), NUMA: each(m.GetNuma(), widen)}
}

func encodeGPU(gpu topology.GPU) *pb.Gpu {
	return &pb.Gpu{Attachment: encodeAttachment(gpu.Attachment), Vendor: gpuVendors.encode(gpu.Vendor), Index: narrow(gpu.Index)}
}

func (d *decoder) gpu(m *pb.Gpu) topology.GPU {
	return topology.GPU{Attachment: decodeAttachment(m.GetAttachment()), Vendor: gpuVendors.decode(d, m.GetVendor()), Index: widen(m.GetIndex())}
}

func encodeCard(card topology.Card) *pb.Card {
	return &pb.Card{
		Attachment:      encodeAttachment(card.Attachment),
		LinkGbps:        unlessZero(float64(card.Link)),
		CapableLinkGbps: unlessZero(float64(card.CapableLink)),
		Ports:           each(card.Ports, encodePort),
		LocalitySetBy:   card.LocalitySetBy,
	}
}

func (d *decoder) card(m *pb.Card) topology.Card {
	return topology.Card{
		Attachment:    decodeAttachment(m.GetAttachment()),
		Link:          topology.Speed(d.measure(m.GetLinkGbps(), "link_gbps")),
		CapableLink:   topology.Speed(d.measure(m.GetCapableLinkGbps(), "capable_link_gbps")),
		Ports:         each(m.GetPorts(), d.port),
		LocalitySetBy: m.GetLocalitySetBy(),
	}
}

func encodePort(port topology.Port) *pb.Port {
	return &pb.Port{
		Device:           port.Device,
		Number:           narrow(port.Number),
		Pci:              port.PCI,
		State:            portStates.encode(port.State),
		NoLid:            port.NoLID,
		RateGbps:         unlessZero(float64(port.Rate)),
		Fabric:           encodeFabric(port.Fabric),
		Netdev:           port.Netdev,
		Driver:           port.Driver,
		KernelName:       port.KernelName,
		Unfit:            unfitnesses.encode(port.Unfit),
		Cable:            unlessZero(narrow(port.Cable)),
		BondMembers:      unlessZero(narrow(port.BondMembers)),
		RefusesLocal:     port.RefusesLocal,
		VirtualFunction:  port.Virtual,
		RateSetBy:        port.RateSetBy,
		ReportedRateGbps: unlessZero(float64(port.ReportedRate)),
		FabricSetBy:      port.FabricSetBy,
		ExcludedBy:       port.ExcludedBy,
		Drain:            encodeAnyDrain(port.Drain),
	}
}

func (d *decoder) port(m *pb.Port) topology.Port {
	return topology.Port{
		Device:       m.GetDevice(),
		Number:       widen(m.GetNumber()),
		PCI:          m.GetPci(),
		State:        portStates.decode(d, m.GetState()),
		NoLID:        m.GetNoLid(),
		Rate:         topology.Speed(d.measure(m.GetRateGbps(), "rate_gbps")),
		Fabric:       d.fabric(m.GetFabric()),
		Netdev:       m.GetNetdev(),
		Driver:       m.GetDriver(),
		KernelName:   m.GetKernelName(),
		Unfit:        unfitnesses.decode(d, m.GetUnfit()),
		Cable:        widen(m.GetCable()),
		BondMembers:  widen(m.GetBondMembers()),
		RefusesLocal: m.GetRefusesLocal(),
		Virtual:      m.GetVirtualFunction(),
		RateSetBy:    m.GetRateSetBy(),
		ReportedRate: topology.Speed(d.measure(m.GetReportedRateGbps(), "reported_rate_gbps")),
		FabricSetBy:  m.GetFabricSetBy(),
		ExcludedBy:   m.GetExcludedBy(),
		Drain:        d.anyDrain(m.GetDrain()),
	}
}

func encodeAnyDrain(drain *topology.Drain) *pb.Drain {
	if drain == nil {
		return nil
	}
	return EncodeDrain(*drain)
}

func (d *decoder) anyDrain(m *pb.Drain) *topology.Drain {
	if m == nil {
		return nil
	}
	return new(d.drain(m))
}

// EncodeDrain converts a drain.
func EncodeDrain(drain topology.Drain) *pb.Drain {
	return &pb.Drain{Reason: drain.Reason, By: drain.By, At: EncodeTime(drain.At)}
}

// DecodeDrain is the reverse of EncodeDrain.
func DecodeDrain(m *pb.Drain) (topology.Drain, error) { return decode(m, (*decoder).drain) }

func (d *decoder) drain(m *pb.Drain) topology.Drain {
	return topology.Drain{Reason: m.GetReason(), By: m.GetBy(), At: d.time(m.GetAt())}
}

func encodeFabric(fabric topology.Fabric) *pb.Fabric {
	m := &pb.Fabric{
		Network:      networks.encode(fabric.Network),
		SubnetPrefix: unlessZero(fabric.SubnetPrefix),
		ManagerLid:   unlessZero(fabric.ManagerLID),
		ManagerGuid:  unlessZero(fabric.ManagerGUID),
		Dump:         unlessZero(fabric.Dump),
		Partitions:   unlessZero(fabric.Partitions),
		Name:         fabric.Name,
		SameLidAs:    fabric.SameLIDAs,
	}
	if fabric.Routed || fabric.Network == topology.RoCE {
		m.Routed = new(fabric.Routed)
	}
	if fabric.IPSubnet.IsValid() {
		m.IpSubnet = new(fabric.IPSubnet.String())
	}
	return m
}

func (d *decoder) fabric(m *pb.Fabric) topology.Fabric {
	fabric := topology.Fabric{
		Network:      networks.decode(d, m.GetNetwork()),
		SubnetPrefix: m.GetSubnetPrefix(),
		ManagerLID:   m.GetManagerLid(),
		ManagerGUID:  m.GetManagerGuid(),
		Dump:         m.GetDump(),
		Partitions:   m.GetPartitions(),
		Name:         m.GetName(),
		Routed:       m.GetRouted(),
		SameLIDAs:    m.GetSameLidAs(),
	}
	if fabric.IPSubnet.UnmarshalText([]byte(m.GetIpSubnet())) != nil {
		d.failf("ip_subnet %.64q is no subnet; write one such as 10.1.0.0/16", m.GetIpSubnet())
	}
	// The first release stored a routed port and one without an address alike.
	if m != nil && m.Routed == nil {
		fabric.Routed = fabric.Network == topology.RoCE && !fabric.IPSubnet.IsValid()
	}
	return fabric
}
