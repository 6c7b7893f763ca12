package topology

import (
	"strconv"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// PortID finds a port again in a later reading of its host, although a reboot may have swapped the devices' names.
type PortID struct {
	// PCI is empty if the port had no address, or if that is unknown.
	PCI    string
	Device string
	Number int
}

// ID returns the port's PortID.
func (p Port) ID() PortID { return PortID{p.PCI, p.Device, p.Number} }

// Name is as Port.Name.
func (id PortID) Name() string { return id.Device + ":" + strconv.Itoa(id.Number) }

// PortsAt returns the port that is now where an earlier one was, or none if its card is absent. The name counts
// only for want of a PCI address, and among the devices of one PCI function, such as mlx5_0 and smi0.
// If none of those has the name any more it returns them all, as they are ways onto one cable.
func (n *Node) PortsAt(id PortID) []PortRef {
	there := lists.Where(n.Ports(), func(port PortRef) bool {
		if port.PCI == "" || id.PCI == "" {
			return port.Device == id.Device && port.Number == id.Number
		}
		return port.PCI == id.PCI && port.Number == id.Number
	})
	if named := lists.Where(there, func(port PortRef) bool { return port.Device == id.Device }); len(named) > 0 {
		return named
	}
	return there
}
