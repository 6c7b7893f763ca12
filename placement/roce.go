package placement

import (
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Refusing returns the usable ports of a layout that its other ports cannot reach. UCX connects
// even the ranks of one host through their ports, and fails to start if they have no way to each other.
func (p *Plan) Refusing(layout *Layout) []topology.PortRef {
	return p.refusing(layout.Node, layout.Unusable)
}

func (p *Plan) refusing(node *topology.Node, unusable []Cause) []topology.PortRef {
	if p.Network != topology.RoCE {
		return nil
	}
	var usable []topology.PortRef
	for i, port := range node.Ports() {
		if unusable[i] == "" {
			usable = append(usable, port)
		}
	}
	return topology.RefusingNeighbours(usable)
}
