package placement

import (
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Refusing returns the usable ports of a layout that its other ports cannot reach. UCX connects
// even the ranks of one host through their ports, and fails to start if they have no way to each other.
func (p *Plan) Refusing(layout *Layout) []topology.PortRef {
	return p.refusing(layout.Node, layout.Unusable)
}

func (p *Plan) refusing(node *topology.Node, unusable []Cause) []topology.PortRef {
	// A library that drives one device for a rank is not UCX.
	if p.Network != topology.RoCE || p.libraryLimit() == 1 {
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

// everyPortForAll leaves the choice to the library, but for the far slower ports.
func (h *host) everyPortForAll() trial {
	ports := lists.Where(h.usable(), func(port int) bool { return !h.slow[port] })
	return h.unsolved(func(*class) []int { return ports })
}
