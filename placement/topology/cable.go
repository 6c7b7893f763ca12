package topology

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// numberCables marks the ports that are two ways onto one cable. devices is by name.
//
// A socket-direct card is one chip with two PCIe links, and shows each cable on both under the same
// function number. All its functions have the chip's system image GUID. Only mlx5 has such cards, and other
// drivers give all cards of a host one GUID. More than two links with one GUID are not one chip either.
func numberCables(ports []PortRef, devices map[string]RDMADevice) {
	type connector struct {
		chip, function string
		number         int
		network        Network
	}
	var portsAt lists.Groups[connector, PortRef]
	for _, port := range ports {
		chip := strings.ToLower(devices[port.Device].SystemImageGUID)
		if port.Driver == "mlx5_core" && !port.Virtual && !port.Unfit.permanent() && port.PCI != "" && isGUID(chip) {
			portsAt.Add(connector{chip, strings.TrimPrefix(port.PCI, slotOf(port.PCI)), port.Number, port.Fabric.Network}, port)
		}
	}
	cable := 0
	for _, halves := range portsAt.All() {
		if len(halves) == 2 && mayShareCable(halves[0], halves[1], devices) {
			cable++
			halves[0].Cable, halves[1].Cable = cable, cable
		}
	}
}

// mayShareCable rules out a dual-port card that a hypervisor shows as two slots, each with function 0.
// Two halves have a reason to exist: they serve two sockets, or one link is too narrow for two cables.
func mayShareCable(a, b PortRef, devices map[string]RDMADevice) bool {
	switch {
	case a.Card == b.Card, a.Rate.Known() && b.Rate.Known() && a.Rate != b.Rate:
		return false
	case a.Card.LocalityKnown() && b.Card.LocalityKnown() && !slices.Equal(a.Card.NUMA, b.Card.NUMA):
		return true
	}
	onRootBus := devices[a.Device].upstream() == ""
	return !onRootBus && (!a.Rate.Known() || a.Card.Link < 2*a.Rate)
}

// OtherHalf returns the port that shares a cable with this one, if there is one.
func (n *Node) OtherHalf(port PortRef) (PortRef, bool) {
	if port.Cable == 0 {
		return PortRef{}, false
	}
	for _, other := range n.Ports() {
		if other.Cable == port.Cable && other.Port != port.Port {
			return other, true
		}
	}
	return PortRef{}, false
}
