package fabric

import "github.com/railyard-hpc/railyard/placement/topology"

// applyNames gives each live port its fabric. A port without a name takes the one that its rail has on
// its subnet, or else the subnet's only name: to name two of eight ports says nothing against the other six.
func (m *Map) applyNames() {
	m.dropImpossibleNames()
	type place struct {
		subnet *subnet
		rail   int
	}
	const anyRail, several = -1, "\n"
	names := map[place]string{}
	for port := range m.livePorts {
		for _, at := range []place{{port.subnet, port.rail}, {port.subnet, anyRail}} {
			if knownToDiffer(names[at], port.name) {
				names[at] = several
			} else if port.name != "" {
				names[at] = port.name
			}
		}
	}
	for port := range m.livePorts {
		port.fabric = port.subnet.signs
		for _, name := range []string{port.name, names[place{port.subnet, port.rail}], names[place{port.subnet, anyRail}]} {
			if name != "" && name != several {
				port.fabric = topology.Fabric{Network: port.signs.Network, Name: name}
				break
			}
		}
	}
}

// dropImpossibleNames leaves a name only to the largest of its InfiniBand subnets that share a prefix.
// A router joins subnets by their prefixes, so none can join those.
func (m *Map) dropImpossibleNames() {
	largest := map[topology.Fabric]*subnet{}
	key := func(port *surveyedPort) topology.Fabric {
		return topology.Fabric{Network: port.signs.Network, SubnetPrefix: port.subnet.signs.SubnetPrefix, Name: port.name}
	}
	for port := range m.livePorts {
		if best := largest[key(port)]; best == nil || port.subnet.ports > best.ports {
			largest[key(port)] = port.subnet
		}
	}
	for port := range m.livePorts {
		if !port.signs.Network.IsEthernet() && largest[key(port)] != port.subnet {
			port.name = ""
		}
	}
}

func (m *Map) livePorts(yield func(*surveyedPort) bool) {
	for _, h := range m.hosts {
		for p := range h.ports {
			if h.ports[p].subnet != nil && !yield(&h.ports[p]) {
				return
			}
		}
	}
}
