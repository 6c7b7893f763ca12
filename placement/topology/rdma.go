package topology

import (
	"cmp"
	"net/netip"
	"slices"
)

// RDMADevice is a verbs device as a reader found it.
type RDMADevice struct {
	Function
	Name string
	// Driver and KernelName are as in Port, and empty unless the source states them.
	Driver, KernelName string
	// SystemImageGUID names the chip, and is empty or zero when unknown.
	SystemImageGUID string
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
	// GID is the first GID that is set, as eight groups of four hex digits.
	GID string
	// NoGID is set if the source has the whole GID table, and that is empty.
	NoGID bool
	// These are as in Port and Fabric.
	Rate         Speed
	BondMembers  int
	IPSubnet     netip.Prefix
	Routed       bool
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

// isLID reports whether a subnet manager gave out that LID. Down ports show 0 or all ones.
func isLID(lid uint32) bool { return lid != 0 && lid != 0xffff && lid != 0xffffffff }

// Update brings a port up to date with a new reading of it. What a site rule set stays.
func (p *Port) Update(facts PortFacts) {
	p.State, p.NoLID = cmp.Or(facts.State, StateUnknown), false
	if p.RateSetBy == "" {
		p.Rate, p.BondMembers = facts.Rate, facts.BondMembers
	} else {
		p.ReportedRate = facts.Rate
	}
	if p.Fabric.Network.IsEthernet() {
		p.Fabric.IPSubnet, p.Fabric.Routed, p.RefusesLocal = facts.IPSubnet, facts.Routed, facts.RefusesLocal
	} else {
		p.Fabric.SubnetPrefix, _ = gidHalves(facts.GID)
		p.Fabric.ManagerLID = 0
		if isLID(facts.ManagerLID) && facts.State != Down {
			p.Fabric.ManagerLID = facts.ManagerLID
		}
	}
	if ValidateDeviceName(facts.Netdev) == nil {
		p.Netdev = facts.Netdev
	}
	if !p.Unfit.permanent() {
		p.Unfit = ""
		// Some drivers drop a port's GIDs when its link goes down.
		if facts.NoGID && p.Fabric.Network == RoCE && p.State == Active {
			p.Unfit = NoGID
		}
	}
}

func assembleCards(devices []RDMADevice, locate func(Function) Attachment) ([]Card, []Address) {
	devices = withoutRepresentors(devices)
	byName, unfit := map[string]RDMADevice{}, map[string]Unfitness{}
	for _, device := range devices {
		byName[device.Name], unfit[device.Name] = device, device.unfitness(devices)
	}
	// A card takes its address from its first device, so a management device is sorted after its parent.
	slices.SortStableFunc(devices, func(a, b RDMADevice) int {
		return cmp.Or(comparePCI(a.PCI, b.PCI), cmp.Compare(unfit[a.Name], unfit[b.Name]), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	var cards []Card
	slots, cardIn, facts := cardSlots{}, map[string]int{}, map[string]PortFacts{}
	for _, device := range devices {
		slot := slots.slotOf(device.Function)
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
			port := device.port(found, unfit[device.Name])
			card.Ports = append(card.Ports, port)
			facts[port.Name()] = found
		}
	}
	ports := (&Node{Cards: cards}).Ports()
	numberCables(ports, byName)
	return cards, address(ports, facts)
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
				return !GIDIsSet(port.GID) && (port.LinkLayer == LayerEthernet || port.LinkLayer == "" && device.Class == classEthernet)
			})
			if len(device.Ports) == 0 {
				continue
			}
		}
		kept = append(kept, device)
	}
	return kept
}

func (d RDMADevice) port(facts PortFacts, unfit Unfitness) Port {
	layer := cmp.Or(facts.LinkLayer, d.guessLayer(facts))
	port := Port{
		Device:     d.Name,
		Number:     facts.Number,
		PCI:        d.PCI,
		Fabric:     Fabric{Network: d.network(facts, layer)},
		Virtual:    d.virtual(),
		Driver:     d.driver(),
		KernelName: d.KernelName,
		Unfit:      unfit,
	}
	// The interfaces beside a management device are its parent's.
	if facts.Netdev == "" && unfit != ManagementOnly {
		facts.Netdev = d.netdevOf(facts, layer)
	}
	port.Update(facts)
	return port
}

// address lists the ports' addresses, and sets NoLID. A management device repeats its parent's LID, and the
// NVSwitches have a subnet of their own, so neither has an address that says anything about the fabric.
func address(ports []PortRef, facts map[string]PortFacts) []Address {
	ports = slices.DeleteFunc(ports, func(port PortRef) bool { return port.Unfit.permanent() })
	var addresses []Address
	managed := map[Network]bool{}
	for _, port := range ports {
		found, entry := facts[port.Name()], Address{Port: port.Name()}
		_, entry.GUID = gidHalves(found.GID)
		if isLID(found.LID) && !port.Fabric.Network.IsEthernet() {
			entry.LID, managed[port.Fabric.Network] = found.LID, true
		}
		if entry.LID != 0 || entry.GUID != "" {
			addresses = append(addresses, entry)
		}
	}
	for _, port := range ports {
		found := facts[port.Name()]
		port.NoLID = port.State == StateUnknown && managed[port.Fabric.Network] && found.LIDStated && !isLID(found.LID)
	}
	return addresses
}
