// Package machines builds made-up nodes for tests and benchmarks.
package machines

import (
	"fmt"
	"net/netip"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The raw speeds of common PCIe links, as hwloc rounds them.
const (
	Gen3x4  topology.Speed = 8 * 3.938462
	Gen3x8  topology.Speed = 8 * 7.876923
	Gen3x16 topology.Speed = 8 * 15.753846
	Gen4x16 topology.Speed = 8 * 31.507692
	Gen5x16 topology.Speed = 8 * 63.015385
)

// Unknown stands for the NUMA node of a card whose locality is unknown.
const Unknown = -1

// New returns a node without cards, with a CPU per core and the usual distances of 10, 12 and 21.
func New(sockets, numaPerSocket, coresPerNUMA int) *topology.Node {
	node := &topology.Node{}
	for id := range sockets * numaPerSocket {
		cpus := cpuset.Range(id*coresPerNUMA, (id+1)*coresPerNUMA-1)
		node.NUMA = append(node.NUMA, topology.NUMANode{ID: id, CPUs: cpus, Sockets: []int{id / numaPerSocket}})
		for cpu := range cpus.All() {
			node.Cores = append(node.Cores, cpuset.Of(cpu))
		}
	}
	for socket, size := 0, numaPerSocket*coresPerNUMA; socket < sockets; socket++ {
		node.Sockets = append(node.Sockets, cpuset.Range(socket*size, (socket+1)*size-1))
	}
	node.Allowed = node.CPUs()
	latency := make([][]int, len(node.NUMA))
	for from := range latency {
		for to := range latency {
			latency[from] = append(latency[from], int(node.Between(from, to)))
		}
	}
	node.Latency = latency
	return node
}

// AddCard plugs the next InfiniBand card, mlx5_0 first, into a NUMA node. The
// result is there to be adjusted before another card is added.
func AddCard(node *topology.Node, numa, ports int, link topology.Speed) *topology.Card {
	index := len(node.Cards)
	card := topology.Card{Attachment: topology.Attachment{PCI: fmt.Sprintf("0000:%02x:00.0", index+1)}, Link: link}
	if numa != Unknown {
		card.NUMA = []int{numa}
	}
	for number := range ports {
		card.Ports = append(card.Ports, topology.Port{
			Device: fmt.Sprintf("mlx5_%d", index), Number: number + 1, PCI: card.PCI, State: topology.Active,
			Fabric: topology.Fabric{Network: topology.InfiniBand, SubnetPrefix: topology.DefaultSubnetPrefix},
		})
	}
	node.Cards = append(node.Cards, card)
	return &node.Cards[index]
}

// MakeRoCE puts all of a node's ports on one RoCE subnet.
func MakeRoCE(node *topology.Node, refusesLocal bool) *topology.Node {
	for i, port := range node.Ports() {
		port.Fabric = topology.Fabric{Network: topology.RoCE, IPSubnet: netip.MustParsePrefix("10.1.0.0/16")}
		port.Netdev, port.RefusesLocal = fmt.Sprint("eth", i), refusesLocal
	}
	return node
}
