package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Renew returns plan itself if it can still be started. If one of its ports has since been drained, excluded, lost
// or renamed, it returns a draft in which the ranks keep their hosts and CPUs, and get their ports afresh.
func (reg *Registry) Renew(ctx context.Context, plan *placement.Plan) (*placement.Plan, error) {
	names := make([]string, len(plan.Hosts))
	for i, host := range plan.Hosts {
		names[i] = host.Host
	}
	records, err := reg.Store.Records(ctx, names)
	if err == nil {
		err = nameAsAsked(records, names)
	}
	if err != nil {
		return nil, err
	}
	for i, host := range plan.Hosts {
		// Of a host that has been removed, the plan holds the last that is known.
		if records[i] == nil {
			records[i] = &Record{Name: host.Host, Topology: plan.Layouts[host.Shape].Node}
		}
	}
	nodes, labels, err := reg.jobTopologies(ctx, records)
	if err != nil {
		return nil, err
	}
	type change struct {
		layout int
		now    *topology.Node
	}
	mapped, shapeOf := &mapping.Result{Spec: plan.Mapping, Hosts: slices.Clone(plan.Hosts)}, map[change]int{}
	connected, outdated, rebuilt := plan.ConnectedPorts(), false, ""
	for i, host := range plan.Hosts {
		layout, key := &plan.Layouts[host.Shape], change{host.Shape, nodes[i]}
		if _, seen := shapeOf[key]; !seen {
			if len(layout.Node.NUMA) != len(nodes[i].NUMA) {
				rebuilt = host.Host
			}
			outdated = outdated || !portsHold(layout.Node, nodes[i], connected[host.Shape])
			shapeOf[key], mapped.Shapes = len(mapped.Shapes), append(mapped.Shapes, withCards(layout, nodes[i].Cards))
		}
		mapped.Hosts[i].Shape = shapeOf[key]
	}
	if !outdated {
		return plan, nil
	}
	if rebuilt != "" {
		return nil, fault.Unsatisfiable.Errorf("the ports of plan %s and the NUMA nodes of %s have changed since it was made; plan the job again", plan.ID, rebuilt)
	}
	options := plan.Options
	// A plan shows an unknown factor as the default.
	if options.RemoteFactor == placement.DefaultRemoteFactor {
		options.RemoteFactor = 0
	}
	renewed, err := placement.SolveMapped(ctx, mapped, options)
	if err != nil {
		return nil, fmt.Errorf("the ports of plan %s have changed since it was made: %w", plan.ID, err)
	}
	renewed.Owner, renewed.Labels = caller.From(ctx).ID(), labels
	setFreshness(renewed, records, reg.now())
	return renewed, nil
}

// portsHold reports whether launch text for a node as it was suits it now. offered holds the ports that the text may name.
func portsHold(was, now *topology.Node, offered []int) bool {
	before, ports := was.Ports(), now.Ports()
	if !slices.EqualFunc(before, ports, func(a, b topology.PortRef) bool { return a.ID() == b.ID() }) {
		return false
	}
	for p, port := range ports {
		fit := port.Alive() && port.InService() && now.WhyUnfit(port) == ""
		// The text need not have kept a library off a port that was dead.
		if !fit && (slices.Contains(offered, p) || port.Alive() && !before[p].Alive()) {
			return false
		}
	}
	return true
}

// withCards returns a layout's ranks on a node with other cards. The rest of the node stays, as it has only the job's GPUs.
func withCards(layout *placement.Layout, cards []topology.Card) mapping.Shape {
	node := *layout.Node
	node.Cards = cards
	shape := mapping.Shape{Node: &node, CPUs: layout.CPUs}
	for _, seat := range layout.Seats {
		shape.Bindings = append(shape.Bindings, seat.Binding)
	}
	return shape
}
