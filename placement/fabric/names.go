package fabric

import "github.com/railyard-hpc/railyard/placement/topology"

// applyNames gives each live port its fabric. A port without a name takes the one that its rail has on
// its subnet, or else the subnet's only name: to name two of eight ports says nothing against the other six.
func applyNames(live []*Port) {
	dropImpossibleNames(live)
	type place struct {
		subnet *subnet
		rail   int
	}
	const anyRail, several = -1, "\n"
	names := map[place]string{}
	for _, port := range live {
		for _, at := range []place{{port.subnet, port.rail}, {port.subnet, anyRail}} {
			if knownToDiffer(names[at], port.name) {
				names[at] = several
			} else if port.name != "" {
				names[at] = port.name
			}
		}
	}
	for _, port := range live {
		port.On = port.subnet.signs
		for _, name := range []string{port.name, names[place{port.subnet, port.rail}], names[place{port.subnet, anyRail}]} {
			if name != "" && name != several {
				port.On = topology.Fabric{Network: port.signs.Network, Name: name}
				break
			}
		}
	}
}

// dropImpossibleNames leaves a name only to the largest of its InfiniBand subnets that share a prefix.
// A router joins subnets by their prefixes, so none can join those.
func dropImpossibleNames(live []*Port) {
	largest := map[topology.Fabric]*subnet{}
	key := func(port *Port) topology.Fabric {
		return topology.Fabric{Network: port.signs.Network, SubnetPrefix: port.subnet.signs.SubnetPrefix, Name: port.name}
	}
	for _, port := range live {
		if best := largest[key(port)]; best == nil || port.subnet.ports > best.ports {
			largest[key(port)] = port.subnet
		}
	}
	for _, port := range live {
		if !port.signs.Network.IsEthernet() && largest[key(port)] != port.subnet {
			port.name = ""
		}
	}
}
