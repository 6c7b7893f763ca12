package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// LastPortsDrained returns a node's drained ports if no usable port is left to replace them, and otherwise nil.
// A far slower port, as for management, is no replacement. A drained Ethernet port that is down may be a spare, and does not count.
func LastPortsDrained(node *topology.Node) []topology.PortRef {
	drained := lists.Where(node.Ports(), func(port topology.PortRef) bool {
		return port.Drain != nil && port.ExcludedBy == "" && node.WhyUnfit(port) == "" && (port.Alive() || !port.Fabric.Network.IsEthernet())
	})
	speed := func(port topology.PortRef) topology.Speed { return port.Rate.Narrower(port.Card.Link) }
	for _, left := range Usable(node) {
		if !slices.ContainsFunc(drained, func(lost topology.PortRef) bool { return speed(left).FarSlowerThan(speed(lost)) }) {
			return nil
		}
	}
	return drained
}
