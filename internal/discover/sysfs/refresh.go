package sysfs

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// RefreshPorts returns node with its ports as they are now, without reading the CPUs and the PCI bus again.
// It returns node itself if nothing has changed, and never changes it. A port whose device is gone is down.
// What a site rule set stays. Only Read notices a new device.
func RefreshPorts(root string, node *topology.Node) (*topology.Node, error) {
	t, err := openTree(root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	readings := t.ports()
	fresh, changed := node.WithOwnCards(), false
	for _, port := range fresh.Ports() {
		before := *port.Port
		i := slices.IndexFunc(readings, func(r *portReading) bool { return r.device == port.Device && r.Number == port.Number })
		if i >= 0 && readings[i].State != topology.StateUnknown {
			port.Update(readings[i].PortFacts)
		} else if _, exists := t.list(rdmaDir + "/" + port.Device); !exists {
			port.Update(topology.PortFacts{State: topology.Down})
		}
		changed = changed || *port.Port != before
	}
	if !changed {
		return node, nil
	}
	return fresh, nil
}
