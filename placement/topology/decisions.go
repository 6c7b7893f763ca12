package topology

import (
	"cmp"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// WithDecisionsOf returns a fresh reading with what admins decided for an
// earlier one, which may be nil: its drains, and what site rules set in it.
func (n *Node) WithDecisionsOf(earlier *Node) *Node {
	if earlier == nil {
		return n
	}
	node := n.WithOwnCards()
	node.RemoteFactor, node.RemoteFactorSetBy = earlier.RemoteFactor, earlier.RemoteFactorSetBy
	for _, port := range node.Ports() {
		found := samePort(port, earlier)
		if len(found) != 1 {
			continue
		}
		old := found[0]
		port.Drain, port.ExcludedBy = old.Drain, cmp.Or(old.ExcludedBy, port.ExcludedBy)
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

// samePort finds a port in an earlier reading, where there may be none or several. A management device is not taken for its parent.
func samePort(port PortRef, earlier *Node) []PortRef {
	return lists.Where(earlier.PortsAt(port.ID()), func(old PortRef) bool {
		return old.Device == port.Device || (old.Unfit == ManagementOnly) == (port.Unfit == ManagementOnly)
	})
}
