package sysfs

import "github.com/railyard-hpc/railyard/placement/topology"

// RefreshPorts returns node with its ports' states and rates as they are now,
// for two small files a port. It returns node itself if nothing has changed,
// and never changes it. A port whose device is gone is down, and one that has
// come up has its fabric read again. What a site rule set stays.
// Only Read notices a new device.
func RefreshPorts(root string, node *topology.Node) (*topology.Node, error) {
	t, err := openTree(root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	subnets := t.subnets()
	fresh := node
	for c, card := range node.Cards {
		for p, port := range card.Ports {
			if now := t.refresh(port, subnets); now != port {
				if fresh == node {
					fresh = node.WithOwnCards()
				}
				fresh.Cards[c].Ports[p] = now
			}
		}
	}
	return fresh, nil
}

func (t *tree) refresh(port topology.Port, subnets subnetFinder) topology.Port {
	deviceDir := rdmaDir + "/" + port.Device
	dir := portPath(deviceDir, port.Number)
	state := t.state(dir)
	if state == topology.StateUnknown {
		if _, exists := t.list(deviceDir); exists {
			return port
		}
		state = topology.Down
	}
	network := port.Fabric.Network
	if state != port.State && port.FabricSetBy == "" {
		facts := t.port(dir, port.Number, port.Netdev, subnets)
		port.Fabric, port.RefusesLocal = facts.Fabric(network), facts.RefusesLocal
	}
	port.State, port.NoLID = state, false
	if port.RateSetBy == "" {
		port.Rate = t.rate(dir, state, network.IsEthernet(), port.Netdev)
	}
	return port
}
