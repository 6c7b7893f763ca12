package doctor

import (
	"strings"

	"github.com/railyard-hpc/railyard/internal/diagnose/linkhealth"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// inService returns the ports that are meant for jobs: no admin has taken them out of service,
// and they are no management devices or another network namespace's.
func inService(node *topology.Node) []topology.PortRef {
	return lists.Where(node.Ports(), func(port topology.PortRef) bool { return port.InService() && port.Unfit == "" })
}

func inUse(node *topology.Node) []topology.PortRef { return linkhealth.InUse(node) }

// byCard groups ports by their card.
func byCard(ports []topology.PortRef) (cards [][]topology.PortRef) {
	for _, own := range lists.GroupBy(ports, func(port topology.PortRef) *topology.Card { return port.Card }).All() {
		cards = append(cards, own)
	}
	return cards
}

func portNames(ports []topology.PortRef) string { return strings.Join(topology.PortNames(ports), ", ") }
