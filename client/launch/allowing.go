package launch

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Allowing returns the variables that only keep a process off a node's other
// ports. Each library goes on choosing among these as it would, whatever their networks.
//
// A library that takes no list, such as libfabric's verbs provider, is left alone if there
// is no active port to keep it off. Otherwise it gets the first fast port that it can drive.
func Allowing(settings Settings, node *topology.Node, ports []topology.PortRef) []Variable {
	var variables []Variable
	for _, row := range networkStacks() {
		driven := lists.Where(ports, row.drives)
		if len(driven) == 0 {
			continue
		}
		barred := lists.Where(node.Ports(), func(port topology.PortRef) bool { return row.drives(port) && port.Alive() && !among(ports, port) })
		d := keptTo(settings, node, driven, barred)
		// As in a plan, a far slower port is no home and is not for NCCL.
		d.homes = lists.Where(driven, func(port topology.PortRef) bool {
			return !slices.ContainsFunc(driven, func(other topology.PortRef) bool { return port.Rate.FarSlowerThan(other.Rate) })
		})
		d.nodePorts = d.homes
		switch {
		case !row.applies(d):
		case row.allow != nil:
			variables = append(variables, row.mark(row.allow(d))...)
		case len(driven) == 1 || len(barred) > 0:
			d.ports = d.homes[:1]
			variables = append(variables, row.mark(row.variables(d))...)
		}
	}
	return variables
}

// keptTo describes a process that has no plan, and may use any of some ports.
func keptTo(settings Settings, node *topology.Node, ports, barred []topology.PortRef) devices {
	return devices{
		Settings: settings, node: node, network: ports[0].Fabric.Network,
		ports: ports, homes: ports, nodePorts: ports, barred: barred, anyBarred: len(barred) > 0,
	}
}

func (row stackRow) drives(port topology.PortRef) bool {
	return slices.Contains(row.networks, port.Fabric.Network)
}

func among(ports []topology.PortRef, port topology.PortRef) bool {
	return slices.ContainsFunc(ports, func(other topology.PortRef) bool { return other.Device == port.Device && other.Number == port.Number })
}
