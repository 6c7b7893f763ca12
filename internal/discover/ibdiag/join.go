package ibdiag

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Index finds hosts' ports in dumps. It is not safe for concurrent use.
type Index struct {
	byGUID map[string]plug
	// byName has no cable for a name that several adapters give.
	byName map[namedPort]plug
	// joined lets like hosts that are on the same fabrics go on sharing a topology.
	joined map[joinedNode]*topology.Node
}

// plug is an adapter's cable.
type plug struct {
	*Cable
	fabric, host string
}

type namedPort struct {
	host, device string
	number       int
}

// portNamed drops the host's domain, as Adapter does, and its case.
func portNamed(host, device string, number int) namedPort {
	_, short := topology.FoldHostName(host)
	return namedPort{short, device, number}
}

type joinedNode struct {
	node    *topology.Node
	fabrics string
}

// NewIndex returns an index of the fabrics' adapters.
func NewIndex(fabrics []Fabric) *Index {
	x := &Index{map[string]plug{}, map[namedPort]plug{}, map[joinedNode]*topology.Node{}}
	for _, fabric := range fabrics {
		for c := range fabric.Cables {
			if adapter := fabric.Cables[c].Ends[0]; !adapter.IsSwitch {
				host, device := adapter.Adapter()
				found, name := plug{&fabric.Cables[c], topology.Label(fabric.Name), host}, portNamed(host, KernelName(device), adapter.Port)
				x.byGUID[adapter.GUID.String()] = found
				if _, repeated := x.byName[name]; repeated {
					found = plug{}
				}
				x.byName[name] = found
			}
		}
	}
	return x
}

// Join gives a host's ports their fabrics and leaves. A port is found by its GUID. It is found by host and
// device name if it has none, or if the GUID is another host's, as when one export stands for many hosts.
func (x *Index) Join(host *topology.Host) {
	node, addresses := host.Topology.WithOwnCards(), slices.Clone(host.Addresses)
	var fabrics []byte
	for _, port := range node.Ports() {
		address := host.AddressOf(port)
		found, named := x.byGUID[address.GUID], x.byName[portNamed(host.Name, port.Device, port.Number)]
		if named.Cable != nil && (found.Cable == nil || found.host != "" && !topology.SameHost(found.host, host.Name)) {
			found, address = named, topology.Address{Port: port.Name(), GUID: named.Ends[0].GUID.String()}
		}
		if found.Cable != nil && port.Fabric.Network == topology.InfiniBand {
			port.Fabric.Dump, address.Leaf = found.fabric, found.Ends[1].Leaf()
			addresses = append(slices.DeleteFunc(addresses, func(a topology.Address) bool { return a.Port == address.Port }), address)
		}
		fabrics = fmt.Appendln(fabrics, port.Fabric.Dump)
	}
	key := joinedNode{host.Topology, string(fabrics)}
	if x.joined[key] == nil {
		x.joined[key] = node
	}
	host.Topology, host.Addresses = x.joined[key], addresses
}
