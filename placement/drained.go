package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// LastPortsDrained returns the drained ports of a node that has no usable port left to stand in for
// them. A far slower one, as for management, is none. A dead Ethernet port may be spare, and is not missed.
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
