package placement

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// FabricMap returns what is known of which ports of the plan's hosts reach each other.
func (p *Plan) FabricMap() *fabric.Map {
	if p.surveyed != nil {
		return p.surveyed()
	}
	return p.surveyHosts()
}

// KeepFabricMap makes a plan that was decoded survey its hosts only once, as the planner's own plans do.
func (p *Plan) KeepFabricMap() { p.surveyed = sync.OnceValue(p.surveyHosts) }

func (p *Plan) surveyHosts() *fabric.Map {
	var names lists.Groups[*topology.Node, string]
	for _, placed := range p.Hosts {
		names.Add(p.Layouts[placed.Shape].Node, placed.Host)
	}
	return fabric.SurveyNodes(names.All())
}

// Assumes reports whether the plan takes some of its usable ports to reach each other without proof.
func (p *Plan) Assumes() bool {
	fabrics := p.FabricMap()
	return slices.ContainsFunc(p.Layouts, func(layout Layout) bool {
		return slices.ContainsFunc(layout.Usable(), func(port int) bool { return !fabrics.Of(layout.Node)[port].Proven() })
	})
}

// LookAlike reports whether one of a node's ports is on another fabric than one of the others, and yet has its subnet
// prefix or IP subnet. UCX and Open MPI go by those alone, so given both they would pair ports that do not meet.
func (p *Plan) LookAlike(node *topology.Node, ports, others []int) bool {
	surveyed := p.FabricMap().Of(node)
	return slices.ContainsFunc(ports, func(a int) bool {
		return slices.ContainsFunc(others, func(b int) bool { return fabric.LookAlike(surveyed[a], surveyed[b]) })
	})
}

// PlanesAreSubnets reports whether each of the plan's planes is one IP subnet. A named one may be several.
func (p *Plan) PlanesAreSubnets() bool {
	subnets := map[netip.Prefix]bool{}
	for _, layout := range p.Layouts {
		ports := layout.Node.Ports()
		for _, port := range layout.Usable() {
			subnets[ports[port].Fabric.IPSubnet] = true
		}
	}
	return !subnets[netip.Prefix{}] && len(subnets) == len(p.Fabrics)
}

// Refusing returns the usable ports of a layout that its other ports cannot reach. UCX connects
// even the ranks of one host through their ports, and fails to start if they have no way to each other.
func (p *Plan) Refusing(layout *Layout) []topology.PortRef {
	if p.Network != topology.RoCE {
		return nil
	}
	ports := layout.Node.Ports()
	return topology.RefusingNeighbours(lists.Map(layout.Usable(), func(p int) topology.PortRef { return ports[p] }))
}
