package topology

import "fmt"

// MaxMarkedRails is how many rails Fabric.SameLIDAs has room for.
const MaxMarkedRails = 64

// Rails returns the rail of each of a node's ports: its position among the ports of its network.
func Rails(ports []PortRef) []int {
	rails, counts := make([]int, len(ports)), map[Network]int{}
	for p, port := range ports {
		rails[p] = counts[port.Fabric.Network]
		counts[port.Fabric.Network]++
	}
	return rails
}

// MarkRepeatedLIDs looks for two ports that have the same LID although nothing else sets them
// apart, which proves that they are on separate fabrics. If it finds any, it gives the hosts
// new topologies with Fabric.SameLIDAs set. Like hosts still share one.
// It returns the first such pair in words, or "".
func MarkRepeatedLIDs(hosts []Host) (example string) {
	clashes, example := repeatedLIDs(hosts)
	if len(clashes) == 0 {
		return ""
	}
	marked := map[*Node]*Node{}
	for h := range hosts {
		node := hosts[h].Topology
		if marked[node] == nil {
			marked[node] = node.WithOwnCards()
			ports := marked[node].Ports()
			for p, number := range Rails(ports) {
				ports[p].Fabric.SameLIDAs |= clashes[rail{ports[p].Fabric.Network, number}]
			}
		}
		hosts[h].Topology = marked[node]
	}
	return example
}

type rail struct {
	network Network
	number  int
}

// railWithLID is a port that should have a LID of its own.
type railWithLID struct {
	rail
	name string
	// subnet numbers the Fabric values, to keep the table of all hosts' LIDs small.
	subnet uint32
	cable  int
}

// repeatedLIDs returns, for each rail, a bit for each rail that it shares a LID with.
func repeatedLIDs(hosts []Host) (clashes map[rail]uint64, example string) {
	type holder struct {
		port *railWithLID
		host int
		guid string
	}
	holders, portsOf, subnets := map[[2]uint32]holder{}, map[*Node]map[string]*railWithLID{}, map[Fabric]uint32{}
	for h, host := range hosts {
		// A quiet host's LIDs may have gone to others since.
		if host.Stale || len(host.Addresses) == 0 {
			continue
		}
		// Every host of a job that is planned from one export has the very same list.
		if h > 0 && len(hosts[h-1].Addresses) > 0 && &host.Addresses[0] == &hosts[h-1].Addresses[0] {
			continue
		}
		if portsOf[host.Topology] == nil {
			portsOf[host.Topology] = railsWithLIDs(host.Topology, subnets)
		}
		for _, address := range host.Addresses {
			port := portsOf[host.Topology][address.Port]
			if port == nil || address.LID == 0 {
				continue
			}
			lid := [2]uint32{port.subnet, address.LID}
			other, taken := holders[lid]
			switch {
			case !taken:
				holders[lid] = holder{port, h, address.GUID}
			case other.guid == address.GUID: // One export stands for several hosts.
			case other.host == h && port.cable != 0 && port.cable == other.port.cable:
			default:
				if clashes == nil {
					clashes = map[rail]uint64{}
					example = fmt.Sprintf("%s of %s and %s of %s both have LID %d", other.port.name, hosts[other.host].Name, port.name, host.Name, address.LID)
				}
				clashes[port.rail] |= 1 << other.port.number
				clashes[other.port.rail] |= 1 << port.number
			}
		}
	}
	return clashes, example
}

func railsWithLIDs(node *Node, subnets map[Fabric]uint32) map[string]*railWithLID {
	byName, ports := map[string]*railWithLID{}, node.Ports()
	for p, number := range Rails(ports) {
		// A virtual function may have its parent's LID.
		if port := ports[p]; port.Alive() && !port.Virtual && port.Unfit == "" && number < MaxMarkedRails {
			subnet := port.Fabric
			// Two hosts on one fabric may differ in these, so they do not set their LIDs apart.
			subnet.SameLIDAs, subnet.ManagerGUID, subnet.Partitions = 0, "", ""
			if subnets[subnet] == 0 {
				subnets[subnet] = uint32(len(subnets) + 1)
			}
			byName[port.Name()] = &railWithLID{rail{subnet.Network, number}, port.Name(), subnets[subnet], port.Cable}
		}
	}
	return byName
}
