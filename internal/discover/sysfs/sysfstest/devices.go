package sysfstest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// hardware is a real product of each kind.
type hardware struct{ class, vendor, device, nodeType, linkLayer string }

func hardwareOf(network topology.Network) hardware {
	switch network {
	case topology.OmniPath:
		return hardware{"0x020800", "0x8086", "0x24f0", "1: CA", "InfiniBand"}
	case topology.RoCE:
		return hardware{"0x020000", "0x15b3", "0x1017", "1: CA", "Ethernet"}
	case topology.IWARP:
		return hardware{"0x020000", "0x1425", "0x6401", "4: RNIC", "Ethernet"}
	case topology.EFA:
		return hardware{"0x020000", "0x1d0f", "0xefa1", "7: unspecified", "Unknown"}
	case topology.USNIC:
		return hardware{"0x020000", "0x1137", "0x0043", "6: usNIC UDP", "Ethernet"}
	default:
		return hardware{"0x020700", "0x15b3", "0x1017", "1: CA", "InfiniBand"}
	}
}

func (tree *Tree) writeDevices(machine *topology.Machine) {
	node := machine.Node
	routes := []string{"Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask"}
	for _, port := range node.Ports() {
		kind := hardwareOf(port.Fabric.Network)
		parent := "sys/devices/virtual"
		if address := cmp.Or(port.PCI, port.Card.PCI); address != "" {
			parent = tree.writeFunction(node, port.Card.Attachment, address, kind)
			tree.writeLink(parent+"/current", port.Card.Link)
			tree.writeLink(parent+"/max", port.Card.CapableLink)
			if port.Driver != "" {
				tree.Link(parent+"/driver", "sys/bus/pci/drivers/"+port.Driver)
			}
			if port.Virtual {
				tree.Link(parent+"/physfn", path.Join(path.Dir(parent), port.Card.PCI))
			}
			tree.Link(parent+"/infiniband/"+port.Device+"/device", parent)
		}
		dir := parent + "/infiniband/" + port.Device
		tree.Link("sys/class/infiniband/"+port.Device, dir)
		tree.Write(dir+"/node_type", kind.nodeType)
		tree.Write(dir+"/ports/"+strconv.Itoa(port.Number)+"/link_layer", kind.linkLayer)
		tree.writePort(machine, *port.Port)
		if port.Netdev != "" {
			tree.Write(parent+"/net/"+port.Netdev+"/dev_port", strconv.Itoa(port.Number-1))
			tree.Link("sys/class/net/"+port.Netdev, parent+"/net/"+port.Netdev)
		}
		if port.RefusesLocal {
			tree.Write("proc/sys/net/ipv4/conf/all/accept_local", "0")
			tree.Write("proc/sys/net/ipv4/conf/"+port.Netdev+"/accept_local", "0")
		}
		if subnet := port.Fabric.IPSubnet; subnet.Addr().Is4() {
			routes = append(routes, fmt.Sprintf("%s\t%08X\t00000000\t0001\t0\t0\t0\t%08X", port.Netdev,
				binary.NativeEndian.Uint32(subnet.Addr().AsSlice()), binary.NativeEndian.Uint32(net.CIDRMask(subnet.Bits(), 32))))
		}
	}
	tree.Write("proc/net/route", strings.Join(routes, "\n"))

	vendors := map[topology.GPUVendor]string{topology.NVIDIA: "0x10de", topology.AMD: "0x1002", topology.Intel: "0x8086"}
	for _, gpu := range node.GPUs {
		dir := tree.writeFunction(node, gpu.Attachment, gpu.PCI, hardware{class: "0x030200", vendor: vendors[gpu.Vendor], device: "0x7408"})
		tree.Write(fmt.Sprintf("%s/drm/renderD%d/dev", dir, 128+gpu.Index), fmt.Sprintf("226:%d", 128+gpu.Index))
	}
}

func (tree *Tree) writeFunction(node *topology.Node, at topology.Attachment, address string, kind hardware) string {
	dir := path.Join("sys/devices", path.Join(at.Bridges...), address)
	tree.Link("sys/bus/pci/devices/"+address, dir)
	tree.Write(dir+"/class", kind.class)
	tree.Write(dir+"/vendor", kind.vendor)
	tree.Write(dir+"/device", kind.device)
	numa, cpus := -1, node.CPUs()
	if at.LocalityKnown() {
		numa, cpus = at.NUMA[0], node.LocalCPUs(at)
	}
	tree.Write(dir+"/numa_node", strconv.Itoa(numa))
	tree.Write(dir+"/local_cpulist", cpus.String())
	return dir
}

// writeLink writes the PCIe link that comes nearest to that speed.
func (tree *Tree) writeLink(prefix string, speed topology.Speed) {
	if !speed.Known() {
		return
	}
	generations := []struct{ transfers, gbps float64 }{
		{2.5, 2}, {5, 4}, {8, 8 * 128.0 / 130}, {16, 16 * 128.0 / 130}, {32, 32 * 128.0 / 130}, {64, 64 * 242.0 / 256},
	}
	transfers, width, gap := 0.0, 0, math.Inf(1)
	for _, lanes := range []int{16, 8, 4, 2, 1} {
		for _, generation := range generations {
			if off := math.Abs(generation.gbps*float64(lanes) - float64(speed)); off < gap {
				transfers, width, gap = generation.transfers, lanes, off
			}
		}
	}
	tree.Write(prefix+"_link_speed", fmt.Sprintf("%.1f GT/s PCIe", transfers))
	tree.Write(prefix+"_link_width", strconv.Itoa(width))
}

func (tree *Tree) writePort(machine *topology.Machine, port topology.Port) {
	name := port.Name()
	var address topology.Address
	if i := slices.IndexFunc(machine.Addresses, func(a topology.Address) bool { return a.Port == name }); i >= 0 {
		address = machine.Addresses[i]
	}
	tree.SetState(name, port.State)
	if port.Rate.Known() {
		tree.SetRate(name, port.Rate)
	}
	if address.LID != 0 || port.NoLID {
		tree.WritePort(name, "lid", fmt.Sprintf("%#x", address.LID))
	}
	tree.WritePort(name, "sm_lid", fmt.Sprintf("%#x", port.Fabric.ManagerLID))
	if address.GUID != "" || port.Fabric.SubnetPrefix != "" {
		prefix := cmp.Or(port.Fabric.SubnetPrefix, topology.DefaultSubnetPrefix)
		tree.WritePort(name, "gids/0", prefix+":"+cmp.Or(address.GUID, "0002:c903:0000:0001"))
	}
	if port.Netdev != "" && port.Fabric.Network.IsEthernet() {
		tree.WritePort(name, "gid_attrs/ndevs/0", port.Netdev)
	}
}
