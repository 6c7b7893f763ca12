package registry

import (
	"context"
	"errors"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Reach takes a list such as n[1-4],m7, and leaves out the hosts that are not registered.
func (reg *Registry) Reach(ctx context.Context, hosts string) (cluster.Reach, error) {
	names, err := hostlist.Expand(hosts)
	if err != nil {
		return cluster.Reach{}, err
	}
	records, err := reg.Store.Records(ctx, names)
	if err == nil {
		err = nameAsAsked(records, names)
	}
	if err != nil {
		return cluster.Reach{}, err
	}
	now := reg.now()
	vouched := !slices.ContainsFunc(records, func(r *Record) bool { return r == nil || r.Agent.Heartbeat == 0 || r.stale(now) })
	if records = slices.DeleteFunc(records, func(r *Record) bool { return r == nil }); len(records) == 0 {
		return cluster.Reach{}, reg.unknownHosts(names)
	}
	topologies, _, err := reg.jobTopologies(ctx, records)
	if err != nil {
		return cluster.Reach{}, err
	}
	// One rank on each host decides as much as the whole job would.
	mapped, shapeOf := &mapping.Result{Spec: mapping.Spec{Ranks: len(records)}}, map[*topology.Node]int{}
	for i, node := range topologies {
		if _, seen := shapeOf[node]; !seen {
			shapeOf[node] = len(mapped.Shapes)
			mapped.Shapes = append(mapped.Shapes, mapping.ShapeOf(node, node.Allowed, []cpuset.Set{node.Allowed}))
		}
		mapped.Hosts = append(mapped.Hosts, mapping.Placement{Host: records[i].Name, Shape: shapeOf[node], Ranks: mapping.Ranks{}.Append(i)})
	}
	plan, err := placement.SolveMapped(ctx, mapped, placement.Options{})
	if errors.Is(err, fault.Unsatisfiable) {
		return cluster.Reach{Vouched: vouched}, nil
	} else if err != nil {
		return cluster.Reach{}, err
	}
	reach := cluster.Reach{Network: plan.Network, Vouched: vouched}
	if vouched {
		reach.EvenPorts = evenPorts(plan)
	}
	for _, fabric := range plan.Fabrics {
		if fabric.Name != "" {
			reach.Fabrics = append(reach.Fabrics, fabric.Name)
		} else if fabric.ManagerGUID != "" && !plan.Assumes() {
			reach.Fabrics = append(reach.Fabrics, fabric.ManagerName())
		}
	}
	for _, host := range plan.Hosts {
		layout := &plan.Layouts[host.Shape]
		if !slices.ContainsFunc(layout.Unusable, isOtherFabric) {
			continue
		}
		for p, port := range layout.Node.Ports() {
			if isOtherFabric(layout.Unusable[p]) && slices.Contains(reach.Fabrics, port.Fabric.Name) {
				if reach.Miscabled == nil {
					reach.Miscabled = map[string][]string{}
				}
				reach.Miscabled[host.Host] = append(reach.Miscabled[host.Host], port.Name())
			}
		}
	}
	return reach, nil
}

func evenPorts(plan *placement.Plan) map[string][]string {
	connected, even := plan.ConnectedPorts(), plan.EvenPorts()
	var hostsOf lists.Groups[int, string]
	cut := false
	for _, host := range plan.Hosts {
		if i := host.Shape; len(plan.Layouts[i].Node.GPUs) > 0 {
			hostsOf.Add(i, host.Host)
			cut = cut || len(even[i]) < len(connected[i])
		}
	}
	if !cut {
		return nil
	}
	named := map[string][]string{}
	for i, hosts := range hostsOf.All() {
		list, ports := hostlist.Compress(hosts), plan.Layouts[i].Node.Ports()
		for _, p := range even[i] {
			named[list] = append(named[list], ports[p].Name())
		}
	}
	return named
}

func isOtherFabric(cause placement.Cause) bool {
	return cause.Reason() == placement.OtherFabric && cause != placement.CauseOtherNetwork
}
