package sysfstest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// NIC is an RDMA device. Only Name is required: the default is one active 400 Gb/s InfiniBand port of a ConnectX-7.
type NIC struct {
	Name    string
	Network topology.Network
	State   topology.PortState
	Rate    topology.Speed
	Ports   int
	// Chip gives devices one system image GUID. With 0 the device has its own.
	Chip      int
	Subsystem uint16
	// Parent is the PCI address of a virtual function's physical one.
	Parent string

	SubnetPrefix string
	ManagerLID   uint32

	Netdev string
	// IP is an address with its subnet, such as 10.0.0.1/24, and Gateway adds a default route.
	IP      string
	Gateway bool
	// FirstGID is where the entries of this network namespace start in the GID table, or Hidden.
	FirstGID int
}

// Hidden is the FirstGID of a port whose interface is in another network namespace.
const Hidden = -1

// AddNIC adds a device, which may share its function with another.
func (tree *Tree) AddNIC(at Slot, nic NIC) {
	tree.nics++
	nic.Network, nic.State = cmp.Or(nic.Network, topology.InfiniBand), cmp.Or(nic.State, topology.Active)
	guid := func(serial int) string { return fmt.Sprintf("0200:00ff:fe00:%04x", serial) }
	chip := guid(cmp.Or(nic.Chip<<8, tree.nics))
	infos := info("SysImageGUID", chip)
	for number := 1; number <= max(nic.Ports, 1); number++ {
		port := topology.Port{Device: nic.Name, Number: number, State: nic.State, Rate: cmp.Or(nic.Rate, 400), Fabric: topology.Fabric{Network: nic.Network}}
		address := topology.Address{GUID: guid(tree.nics)}
		if !nic.Network.IsEthernet() {
			port.Fabric.SubnetPrefix, port.Fabric.ManagerLID, address.LID = nic.SubnetPrefix, cmp.Or(nic.ManagerLID, 1), uint32(100+tree.nics)
		} else if nic.FirstGID != Hidden {
			port.Netdev = cmp.Or(nic.Netdev, fmt.Sprint("net", tree.nics))
		}
		gids := tree.writePort(at, nic, port, address)
		infos += info(fmt.Sprintf("Port%dState", number), strconv.Itoa(stateNumber(nic.State))) + info(fmt.Sprintf("Port%dLID", number), fmt.Sprintf("%#x", address.LID))
		for i, gid := range gids {
			infos += info(fmt.Sprintf("Port%dGID%d", number, nic.FirstGID+i), gid)
		}
	}
	tree.Write("sys/class/infiniband/"+nic.Name+"/sys_image_guid", chip)
	tree.functions[at.PCI].osDevices += osDevice(nic.Name, osRDMA, infos)
}

// AddGPURails puts a PCIe switch with a card and that many NVIDIA GPUs on the sockets in turn, for each card. It returns the cards' slots.
func (tree *Tree) AddGPURails(gpusEach int, nics ...NIC) (slots []Slot) {
	for i, nic := range nics {
		pcieSwitch := tree.Slot(i*len(tree.node.Sockets)/len(nics), Gen5x16)
		for range gpusEach {
			tree.AddGPU(tree.Below(pcieSwitch), topology.NVIDIA, 1)
		}
		slots = append(slots, tree.Below(pcieSwitch))
		tree.AddNIC(slots[i], nic)
	}
	return slots
}

// Bond makes an interface a bond of members at that speed, named like bond0m1. The last dead of them are down.
func (tree *Tree) Bond(netdev, mode string, each topology.Speed, members, dead int) {
	var names []string
	for i := range members {
		names = append(names, fmt.Sprint(netdev, "m", i))
		status := "up"
		if i >= members-dead {
			status = "down"
		}
		tree.Write("sys/class/net/"+names[i]+"/bonding_slave/mii_status", status)
	}
	sending := members - dead
	if strings.HasPrefix(mode, "active-backup") {
		sending = 1
	}
	dir := "sys/class/net/" + netdev
	tree.Write(dir+"/bonding/mode", mode)
	tree.Write(dir+"/bonding/slaves", strings.Join(names, " "))
	tree.Write(dir+"/speed", strconv.Itoa(1000*int(each)*sending))
}

// hardwareOf returns a real product of each kind.
func hardwareOf(network topology.Network) (ids PCIIDs, nodeType, linkLayer string) {
	switch network {
	case topology.OmniPath:
		return PCIIDs{Class: 0x0208, Vendor: 0x8086, Product: 0x24f0}, "1: CA", "InfiniBand"
	case topology.RoCE:
		return PCIIDs{Class: 0x0200, Vendor: 0x15b3, Product: 0x1021}, "1: CA", "Ethernet"
	case topology.IWARP:
		return PCIIDs{Class: 0x0200, Vendor: 0x1425, Product: 0x6401}, "4: RNIC", "Ethernet"
	case topology.EFA:
		return PCIIDs{Class: 0x0200, Vendor: 0x1d0f, Product: 0xefa1}, "7: unspecified", "Unknown"
	case topology.USNIC:
		return PCIIDs{Class: 0x0200, Vendor: 0x1137, Product: 0x0043}, "6: usNIC UDP", "Ethernet"
	default:
		return PCIIDs{Class: 0x0207, Vendor: 0x15b3, Product: 0x1021}, "1: CA", "InfiniBand"
	}
}

// writeDevices makes up the files that lead a reader to the machine's ports and GPUs.
func (tree *Tree) writeDevices(machine *topology.Machine) {
	host := topology.Host{Addresses: machine.Addresses}
	for i, port := range machine.Node.Ports() {
		at := Slot{port.Card.Attachment, port.Card.Link, port.Card.CapableLink}
		at.PCI = cmp.Or(port.PCI, at.PCI)
		var nic NIC
		switch subnet := port.Fabric.IPSubnet; {
		case port.Unfit == topology.NoGID:
			nic.FirstGID = Hidden
		case subnet.IsValid():
			nic.IP = netip.PrefixFrom(subnet.Addr().Next(), subnet.Bits()).String()
		case port.Fabric.Routed:
			nic.IP, nic.Gateway = fmt.Sprintf("10.255.%d.0/31", i), true
		}
		if port.Virtual {
			nic.Parent = port.Card.PCI
		}
		tree.writePort(at, nic, *port.Port, host.AddressOf(port))
		if port.RefusesLocal {
			tree.Write(ipv4Dir+"all/accept_local", "0")
		}
	}
	for _, gpu := range machine.Node.GPUs {
		tree.writeGPU(Slot{Attachment: gpu.Attachment}, gpu.Vendor, gpu.Index)
	}
}

// writePort writes a port with its device and function, and returns its GIDs. nic gives what a Port does not hold.
func (tree *Tree) writePort(at Slot, nic NIC, port topology.Port, address topology.Address) (gids []string) {
	ids, nodeType, linkLayer := hardwareOf(port.Fabric.Network)
	ids.Subsystem = nic.Subsystem
	parent := "sys/devices/virtual"
	if at.PCI != "" {
		if nic.Parent != "" && ids.Product == 0x1021 {
			ids.Product = 0x101e
		}
		parent = tree.AddFunction(at, ids)
		tree.Link(parent+"/infiniband/"+port.Device+"/device", parent)
		if port.Driver != "" {
			tree.Link(parent+"/driver", "sys/bus/pci/drivers/"+port.Driver)
		}
		if nic.Parent != "" {
			tree.Link(parent+"/physfn", path.Join(path.Dir(parent), nic.Parent))
		}
	}
	dir, name := parent+"/infiniband/"+port.Device, port.Name()
	tree.Link("sys/class/infiniband/"+port.Device, dir)
	tree.Write(dir+"/node_type", nodeType)
	tree.Write(dir+"/ports/"+strconv.Itoa(port.Number)+"/link_layer", linkLayer)
	tree.SetState(name, port.State)
	if port.Rate.Known() {
		tree.SetRate(name, port.Rate)
	}
	if address.LID != 0 || port.NoLID {
		tree.WritePort(name, "lid", fmt.Sprintf("%#x", address.LID))
	}
	tree.WritePort(name, "sm_lid", fmt.Sprintf("%#x", port.Fabric.ManagerLID))
	if port.Netdev != "" {
		tree.Write(parent+"/net/"+port.Netdev+"/dev_port", strconv.Itoa(port.Number-1))
		tree.Link("sys/class/net/"+port.Netdev, parent+"/net/"+port.Netdev)
	}

	if nic.FirstGID != Hidden && (address.GUID != "" || port.Fabric.SubnetPrefix != "" || port.Fabric.Network == topology.RoCE) {
		gids = []string{cmp.Or(port.Fabric.SubnetPrefix, topology.DefaultSubnetPrefix) + ":" + cmp.Or(address.GUID, "0002:c903:0000:0001")}
	}
	if nic.IP != "" {
		gids = append(gids, tree.writeIP(port.Netdev, netip.MustParsePrefix(nic.IP), nic.Gateway))
	}
	if linkLayer == "Ethernet" {
		for index := range max(nic.FirstGID, 0) + 4 {
			tree.WritePort(name, fmt.Sprint("gids/", index), netip.IPv6Unspecified().StringExpanded())
		}
	}
	for i, gid := range gids {
		tree.WritePort(name, fmt.Sprint("gids/", nic.FirstGID+i), gid)
		if linkLayer == "Ethernet" && port.Netdev != "" {
			tree.WritePort(name, fmt.Sprint("gid_attrs/ndevs/", nic.FirstGID+i), port.Netdev)
		}
	}
	return gids
}

const ipv4Dir = "proc/sys/net/ipv4/conf/"

// SetIPv4 sets one of net.ipv4.conf.all, such as accept_local.
func (tree *Tree) SetIPv4(setting string, value int) {
	tree.Write(ipv4Dir+"all/"+setting, strconv.Itoa(value))
}

// writeIP gives an interface an address and its routes, and returns the address as a GID.
func (tree *Tree) writeIP(netdev string, address netip.Prefix, gateway bool) string {
	subnet := address.Masked()
	if subnet.Addr().Is4() {
		tree.appendLine("proc/net/route", fmt.Sprintf("%s\t%08X\t00000000\t0001\t0\t0\t0\t%08X", netdev,
			binary.NativeEndian.Uint32(subnet.Addr().AsSlice()), binary.NativeEndian.Uint32(net.CIDRMask(subnet.Bits(), 32))))
		if gateway {
			tree.appendLine("proc/net/route", netdev+"\t00000000\t0A00000A\t0003\t0\t0\t0\t00000000")
		}
	} else {
		const line = "%032x %02x %032[3]x 00 %032[3]x 00000100 00000001 00000000 %08x %8s"
		tree.appendLine("proc/net/ipv6_route", fmt.Sprintf(line, subnet.Addr().AsSlice(), subnet.Bits(), 0, 0x1, netdev))
		if gateway {
			tree.appendLine("proc/net/ipv6_route", fmt.Sprintf(line, 0, 0, 0, 0x3, netdev))
		}
	}
	for _, setting := range ipv4Settings {
		tree.Write(ipv4Dir+netdev+"/"+setting, "0")
	}
	return netip.AddrFrom16(address.Addr().As16()).StringExpanded()
}

var ipv4Settings = []string{"accept_local", "arp_ignore", "arp_filter"}
