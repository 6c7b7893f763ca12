package topology

import (
	"slices"
	"strconv"
	"strings"
)

// network tells which kind of network a port with that link layer is on.
func (d RDMADevice) network(port PortFacts, layer LinkLayer) Network {
	switch {
	case d.efa():
		return EFA
	case d.Transport != "":
		return d.Transport
	case d.Vendor == vendorCisco && port.LinkLayer == "":
		return USNIC
	case layer == LayerInfiniBand && d.omniPath():
		return OmniPath
	case layer == LayerInfiniBand:
		return InfiniBand
	case port.LinkLayer == "" && d.looksIWARP(port):
		return IWARP
	default:
		return RoCE
	}
}

func (d RDMADevice) efa() bool { return d.Vendor == vendorAmazon && d.Product&0xfff0 == 0xefa0 }

func (d RDMADevice) omniPath() bool {
	return d.Class == classFabric || d.Vendor == vendorCornelis || d.Vendor == vendorIntel && d.Product&0xfffe == 0x24f0
}

// looksIWARP serves sources that do not state the transport. Intel's and
// QLogic's cards can run either, and only under RoCE is GID 0 an IPv6 address.
func (d RDMADevice) looksIWARP(port PortFacts) bool {
	prefix, _ := gidHalves(port.GID)
	switch d.Vendor {
	case vendorChelsio, vendorNetEffect:
		return true
	case vendorIntel:
		isX722 := d.Product >= 0x37cc && d.Product <= 0x37d9
		return isX722 || port.LIDStated && prefix == ""
	case vendorQLogic:
		return port.State == Active && prefix == ""
	default:
		return false
	}
}

// guessLayer weighs the hints about one port, the surest first. The PCI class
// comes late because it is per function, and a function's ports can differ.
func (d RDMADevice) guessLayer(port PortFacts) LinkLayer {
	_, guid := gidHalves(port.GID)
	if own := d.netdevWithGUID(guid); own != nil {
		return own.layer()
	}
	// Some Ethernet drivers report LID 1, but Mellanox's do not.
	if isLID(port.LID) && (d.Class != classEthernet || d.Vendor == vendorMellanox) && !d.looksIWARP(PortFacts{}) {
		return LayerInfiniBand
	}
	if layer := d.layerOfSpareNetdevs(port); layer != "" {
		return layer
	}
	switch {
	case d.omniPath():
		return LayerInfiniBand
	case port.State == Active && port.LIDStated && port.LID == 0, d.Class == classEthernet:
		return LayerEthernet
	case d.Class != classInfiniBand && madeFromMAC(guid):
		return LayerEthernet
	case d.Class != classInfiniBand && d.Class != classInfiniBandBus && d.looksIWARP(PortFacts{}):
		return LayerEthernet
	default:
		return LayerInfiniBand
	}
}

// layerOfSpareNetdevs returns the one link layer of the interfaces that no
// other port owns, or failing that of those that claim this port.
func (d RDMADevice) layerOfSpareNetdevs(port PortFacts) LinkLayer {
	spare := d.spareNetdevs(port)
	if layer := commonLayer(spare); layer != "" {
		return layer
	}
	return commonLayer(slices.DeleteFunc(spare, func(n Netdev) bool { return n.Port != port.Number }))
}

func commonLayer(netdevs []Netdev) LinkLayer {
	var common LinkLayer
	for _, netdev := range netdevs {
		switch layer := netdev.layer(); {
		case common == "":
			common = layer
		case layer != "" && layer != common:
			return ""
		}
	}
	return common
}

// maxPairedPorts bounds the search for the ports that own interfaces. A device
// with more is an embedded switch, whose ports are all alike.
const maxPairedPorts = 8

// spareNetdevs returns the interfaces whose address is not that of another port.
func (d RDMADevice) spareNetdevs(port PortFacts) []Netdev {
	spare := slices.Clone(d.Netdevs)
	for _, other := range d.Ports[:min(len(d.Ports), maxPairedPorts)] {
		if _, guid := gidHalves(other.GID); other.Number != port.Number {
			spare = slices.DeleteFunc(spare, func(n Netdev) bool { return n.hasGUID(guid) })
		}
	}
	return spare
}

// netdevOf returns the name of the port's interface, if one can be told.
func (d RDMADevice) netdevOf(port PortFacts, layer LinkLayer) string {
	_, guid := gidHalves(port.GID)
	if own := d.netdevWithGUID(guid); own != nil {
		return own.Name
	}
	fitting := slices.DeleteFunc(d.spareNetdevs(port), func(n Netdev) bool { return n.layer() != "" && n.layer() != layer })
	if i := slices.IndexFunc(fitting, func(n Netdev) bool { return n.Port == port.Number }); i >= 0 {
		return fitting[i].Name
	}
	if len(fitting) == 1 && len(d.Netdevs) >= len(d.Ports) {
		return fitting[0].Name
	}
	return ""
}

// netdevWithGUID returns the interface whose address holds that GUID. A
// partition's interface (ib0.8001) has it too, and a longer name.
func (d RDMADevice) netdevWithGUID(guid string) *Netdev {
	var own *Netdev
	for i, netdev := range d.Netdevs {
		if netdev.hasGUID(guid) && (own == nil || len(netdev.Name) < len(own.Name)) {
			own = &d.Netdevs[i]
		}
	}
	return own
}

func (n Netdev) layer() LinkLayer {
	switch len(n.Address) {
	case 6*3 - 1:
		return LayerEthernet
	case 20*3 - 1:
		return LayerInfiniBand
	default:
		return ""
	}
}

// hasGUID reports whether the interface's address and the GUID stem from each
// other. An IPoIB address ends in the GUID, and RoCE makes its GUID from the
// MAC address as IPv6 does: ff:fe in the middle, and one bit flipped.
func (n Netdev) hasGUID(guid string) bool {
	if guid == "" {
		return false
	}
	id := hexNumber(guid)
	switch n.layer() {
	case LayerInfiniBand:
		return hexNumber(n.Address[12*3:]) == id
	case LayerEthernet:
		mac := hexNumber(n.Address) ^ 0x02<<40
		return id == mac>>24<<40|0xfffe<<24|mac&0xffffff
	default:
		return false
	}
}

func madeFromMAC(guid string) bool { return hexNumber(guid)>>24&0xffff == 0xfffe }

func hexNumber(withColons string) uint64 {
	number, _ := strconv.ParseUint(strings.ReplaceAll(withColons, ":", ""), 16, 64)
	return number
}
