package topology

import "github.com/railyard-hpc/railyard/internal/lists"

// WithDecisionsOf returns a fresh reading with what admins decided for an
// earlier one, which may be nil: its drains, and what site rules set in it.
func (n *Node) WithDecisionsOf(earlier *Node) *Node {
	if earlier == nil {
		return n
	}
	node := n.WithOwnCards()
	node.RemoteFactor, node.RemoteFactorSetBy = earlier.RemoteFactor, earlier.RemoteFactorSetBy
	for _, port := range node.Ports() {
		old, found := samePort(port, earlier)
		if !found {
			continue
		}
		port.Drain = old.Drain
		if old.ExcludedBy != "" {
			port.ExcludedBy = old.ExcludedBy
		}
		if old.FabricSetBy != "" {
			port.Fabric.Name, port.FabricSetBy = old.Fabric.Name, old.FabricSetBy
		}
		if old.RateSetBy != "" {
			port.SetRate(old.Rate, old.RateSetBy)
		}
		if old.Card.LocalitySetBy != "" && len(earlier.NUMA) == len(node.NUMA) {
			port.Card.NUMA, port.Card.LocalitySetBy = old.Card.NUMA, old.Card.LocalitySetBy
		}
	}
	return node
}

// samePort finds a port in an earlier reading. A management device is not taken for its parent.
func samePort(port PortRef, earlier *Node) (PortRef, bool) {
	inSlot := lists.Where(earlier.PortsAt(port.ID()), func(old PortRef) bool {
		return old.Device == port.Device || (old.Unfit == ManagementOnly) == (port.Unfit == ManagementOnly)
	})
	if len(inSlot) != 1 {
		return PortRef{}, false
	}
	return inSlot[0], true
}
