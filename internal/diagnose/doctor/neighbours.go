package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// roceNeighbours finds RoCE ports of one host and subnet that cannot reach each other.
func roceNeighbours(s *Subject, node *topology.Node) Finding {
	ports := inUse(node)
	if refusing := topology.RefusingNeighbours(ports); len(refusing) > 0 {
		return Warn.because("The host's other ports on the same subnet cannot reach %s, as accept_local is 0. UCX fails to start when ranks of a host "+
			"pick different ones, and railyard cannot spread ranks over them.", portNames(refusing)).
			fixedBy("Run '%s', and keep it in /etc/sysctl.d.", topology.AcceptLocal)
	}
	// An export shows a port's address but not its subnet, and so makes it look routed.
	unknown := func(p topology.PortRef) bool {
		return p.Fabric.Network == topology.RoCE && (!p.Fabric.HasAddress() || p.Fabric.Routed && s.System == nil)
	}
	if slices.ContainsFunc(ports, unknown) {
		return Skipped.because("Not every RoCE port is known to be on just one subnet.")
	}
	return OK.because("No RoCE port refuses another of its host and subnet.")
}
