package topology

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// unfitness says why a device carries no job, whatever state its ports are in. all holds the node's devices.
func (d RDMADevice) unfitness(all []RDMADevice) Unfitness {
	switch {
	case d.isSMI(all):
		return ManagementOnly
	case d.isNVSwitchBridge(all):
		return BoardInternal
	}
	return ""
}

// isSMI recognises the subnet management device of a multi-plane ConnectX-8. Under any name, it
// is a second device on its parent's PCI function, with a port for each plane of the parent's port.
func (d RDMADevice) isSMI(all []RDMADevice) bool {
	if strings.TrimRight(d.Name, "0123456789") == "smi" {
		return true
	}
	if len(d.Ports) < 2 || d.Vendor != vendorMellanox || d.Class != classInfiniBand || d.PCI == "" {
		return false
	}
	return slices.ContainsFunc(all, func(parent RDMADevice) bool {
		return parent.PCI == d.PCI && parent.Physical == d.Physical && !parent.software() && len(parent.Ports) < len(d.Ports)
	})
}

// isNVSwitchBridge recognises the ConnectX-7 through which an HGX B200 or B300 board manages its NVSwitches.
// Its product data says so, but only to root. It has two PCIe 4 lanes, which a card in a bad slot may have too,
// and either its own subsystem ID or four InfiniBand functions, where a card for a cable has at most two.
func (d RDMADevice) isNVSwitchBridge(all []RDMADevice) bool {
	const connectX7, bridgeSubsystem, bridgeFunctions, twoLanes = 0x1021, 0x0087, 4, 32
	candidate := func(c RDMADevice) bool {
		return c.Vendor == vendorMellanox && c.Product == connectX7 && c.Class == classInfiniBand && c.Link < twoLanes && c.CapableLink < twoLanes
	}
	if !candidate(d) {
		return false
	}
	sameSlot := lists.Where(all, func(other RDMADevice) bool { return candidate(other) && slotOf(other.PCI) == slotOf(d.PCI) })
	return d.Subsystem == bridgeSubsystem || d.Link.Known() && d.upstream() != "" && len(sameSlot) == bridgeFunctions
}

// permanent reports whether the reason lies in the hardware, so that no new reading can lift it.
func (u Unfitness) permanent() bool { return u == ManagementOnly || u == BoardInternal }
