package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// jobTopologies returns each record's topology as the planner sees it. Hosts that site rules and drains change
// in the same way share one, even if by different rules or for different reasons. labels has those that then differ.
func (reg *Registry) jobTopologies(ctx context.Context, records []*Record) (nodes []*topology.Node, labels []placement.HostLabels, err error) {
	type change struct {
		of   *topology.Node
		what string
	}
	shared := map[change]*topology.Node{}
	hosts, now := make([]topology.Host, len(records)), reg.now()
	for i, record := range records {
		node, err := reg.correct(record)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, nil, err
		}
		if node != record.Topology {
			key := change{record.Topology, correctable(node)}
			if shared[key] = cmp.Or(shared[key], node); shared[key] != node && !slices.EqualFunc(shared[key].Labels(), node.Labels(), topology.PortLabels.Equal) {
				labels = append(labels, placement.HostLabels{Host: record.Name, Ports: node.Labels()})
			}
			node = shared[key]
		}
		hosts[i] = topology.Host{Name: record.Name, Topology: node, Addresses: record.Addresses, Stale: record.stale(now)}
	}
	topology.MarkRepeatedLIDs(hosts)
	nodes = make([]*topology.Node, len(hosts))
	for i, host := range hosts {
		nodes[i] = host.Topology
	}
	return nodes, labels, nil
}

// correctable writes down all that site rules and drains can change, without their labels.
func correctable(node *topology.Node) string {
	text := fmt.Appendln(nil, node.RemoteFactor)
	for _, port := range node.Ports() {
		text = fmt.Appendln(text, port.Drain != nil, port.ExcludedBy != "", float64(port.Rate), port.Card.NUMA, port.Fabric.Name)
	}
	return string(text)
}
