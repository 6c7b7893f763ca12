package topology

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// RDMADevice is a verbs device as a reader found it.
type RDMADevice struct {
	Function
	Name string
	// Driver and KernelName are as in Port, and empty unless the source states them.
	Driver, KernelName string
	// Emulated is set for a software device, whose Function is that of the interface below it.
	Emulated bool
	// Transport is the network that the kernel names for the whole device: IWARP, USNIC or empty.
	Transport Network
	Ports     []PortFacts
	// Netdevs holds the network interfaces of the same function.
	Netdevs []Netdev
}

// PortFacts is what a source says of one port. Only Number is required.
type PortFacts struct {
	Number int
	State  PortState
	// LinkLayer is the kernel's word, if the source has it.
	LinkLayer LinkLayer
	// LIDStated tells a LID of 0 from none in the source.
	LIDStated       bool
	LID, ManagerLID uint32
	// GID is GID 0, as eight groups of four hex digits.
	GID          string
	Rate         Speed
	IPSubnet     netip.Prefix
	RefusesLocal bool
	// Netdev is set where the source ties an interface to the port.
	Netdev string
}

// LinkLayer is what a port speaks on the wire. Omni-Path passes for InfiniBand.
type LinkLayer string

// The link layers, as the kernel writes them.
const (
	LayerInfiniBand LinkLayer = "InfiniBand"
	LayerEthernet   LinkLayer = "Ethernet"
)

// Netdev is a network interface beside an RDMA device.
type Netdev struct {
	Name string
	// Address is hex bytes between colons: 6 on Ethernet, 20 on InfiniBand.
	Address string
	// Port is the port that the interface claims, which can be wrong; 0 for none.
	Port int
}

// StateNumbered returns the state that verbs gives that number.
func StateNumbered(number int) PortState {
	switch number {
	case 1:
		return Down
	case 2:
		return Init
	case 3:
		return Armed
	case 4, 5: // 5 is ACTIVE_DEFER, a moment's recovery from a link error.
		return Active
	default:
		return StateUnknown
	}
}

// hasLID reports whether a subnet manager gave the port a LID. Down ports show 0 or all ones.
func (p PortFacts) hasLID() bool { return p.LID != 0 && p.LID != 0xffff && p.LID != 0xffffffff }

// gidHalves returns the subnet prefix and the GUID, or nothing for a GID that is not set.
func (p PortFacts) gidHalves() (prefix, guid string) {
	const half = len(DefaultSubnetPrefix)
	gid := strings.ToLower(p.GID)
	if len(gid) != 2*half+1 || !isHexQuad(gid[:half]) || !isHexQuad(gid[half+1:]) || gid[half+1:] == "0000:0000:0000:0000" {
		return "", ""
	}
	return gid[:half], gid[half+1:]
}

// Fabric returns what the facts say about the port's fabric, on that kind of network.
func (p PortFacts) Fabric(network Network) Fabric {
	fabric := Fabric{Network: network}
	if network.IsEthernet() {
		fabric.IPSubnet = p.IPSubnet
		return fabric
	}
	fabric.SubnetPrefix, _ = p.gidHalves()
	if manager := (PortFacts{LID: p.ManagerLID}); manager.hasLID() && p.State != Down {
		fabric.ManagerLID = p.ManagerLID
	}
	return fabric
}

func assembleCards(devices []RDMADevice, locate func(Function) Attachment) ([]Card, []Address) {
	devices = withoutRepresentors(devices)
	slices.SortStableFunc(devices, func(a, b RDMADevice) int {
		return cmp.Or(comparePCI(a.PCI, b.PCI), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	functions := make([]Function, len(devices))
	for i := range devices {
		functions[i] = devices[i].Function
	}
	var cards []Card
	cardIn := map[string]int{}
	facts := map[string]PortFacts{}
	for i, slot := range slots(functions) {
		device := devices[i]
		index, exists := cardIn[slot]
		if !exists || slot == "" {
			index, cardIn[slot] = len(cards), len(cards)
			cards = append(cards, Card{Attachment: locate(device.Function)})
		}
		card := &cards[index]
		card.Link, card.CapableLink = cmp.Or(card.Link, device.Link), cmp.Or(card.CapableLink, device.CapableLink)
		if len(device.Ports) == 0 {
			device.Ports = []PortFacts{{Number: 1}}
		}
		slices.SortStableFunc(device.Ports, func(a, b PortFacts) int { return cmp.Compare(a.Number, b.Number) })
		for _, found := range device.Ports {
			port := device.port(found)
			card.Ports = append(card.Ports, port)
			facts[port.Name()] = found
		}
	}
	return cards, address((&Node{Cards: cards}).Ports(), facts)
}

// withoutRepresentors drops the ports of a card's embedded switch. In switchdev mode an
// mlx5 device has an Ethernet port for each virtual function. They show the uplink's state
// and rate, but have no GID and carry only raw packets; so may the uplink itself.
func withoutRepresentors(devices []RDMADevice) []RDMADevice {
	const mostRealPorts = 2
	var kept []RDMADevice
	for _, device := range devices {
		if device.Vendor == vendorMellanox && len(device.Ports) > mostRealPorts {
			device.Ports = slices.DeleteFunc(slices.Clone(device.Ports), func(port PortFacts) bool {
				_, guid := port.gidHalves()
				return guid == "" && (port.LinkLayer == LayerEthernet || port.LinkLayer == "" && device.Class == classEthernet)
			})
			if len(device.Ports) == 0 {
				continue
			}
		}
		kept = append(kept, device)
	}
	return kept
}

func (d RDMADevice) port(facts PortFacts) Port {
	layer := cmp.Or(facts.LinkLayer, d.guessLayer(facts))
	port := Port{
		Device:       d.Name,
		Number:       facts.Number,
		PCI:          d.PCI,
		State:        cmp.Or(facts.State, StateUnknown),
		Rate:         facts.Rate,
		Fabric:       facts.Fabric(d.network(facts, layer)),
		Virtual:      d.virtual(),
		Driver:       d.driver(),
		KernelName:   d.KernelName,
		RefusesLocal: facts.RefusesLocal,
	}
	if netdev := cmp.Or(facts.Netdev, d.netdevOf(facts, layer)); ValidateDeviceName(netdev) == nil {
		port.Netdev = netdev
	}
	return port
}

// address lists the ports' addresses, and marks the ports that lack the LID that their like have.
func address(ports []PortRef, facts map[string]PortFacts) []Address {
	var addresses []Address
	managed := map[Network]bool{}
	for _, port := range ports {
		found, entry := facts[port.Name()], Address{Port: port.Name()}
		_, entry.GUID = found.gidHalves()
		if found.hasLID() && !port.Fabric.Network.IsEthernet() {
			entry.LID, managed[port.Fabric.Network] = found.LID, true
		}
		if entry.LID != 0 || entry.GUID != "" {
			addresses = append(addresses, entry)
		}
	}
	for _, port := range ports {
		found := facts[port.Name()]
		port.NoLID = port.State == StateUnknown && managed[port.Fabric.Network] && found.LIDStated && !found.hasLID()
	}
	return addresses
}
