package registry

import (
	"context"
	"errors"
	"slices"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Reach says how the hosts of a job reach each other, for hosts that each choose their ports alone.
type Reach struct {
	// Network is the one that a plan for the hosts would take. It is empty when they share no fabric.
	Network topology.Network
	// Fabrics holds the site's names for that plan's fabrics.
	Fabrics []string
	// Vouched is set when every host has an agent that keeps its port states true.
	Vouched bool
}

// Reach takes a list such as n[1-4],m7, and leaves out the hosts that are not registered.
func (reg *Registry) Reach(ctx context.Context, hosts string) (Reach, error) {
	names, err := hostlist.Expand(hosts)
	if err != nil {
		return Reach{}, err
	}
	records, err := reg.Store.Records(ctx, names)
	if err != nil {
		return Reach{}, err
	}
	now := reg.now()
	vouched := !slices.ContainsFunc(records, func(r *Record) bool { return r == nil || r.Agent.Heartbeat == 0 || r.stale(now) })
	if records = slices.DeleteFunc(records, func(r *Record) bool { return r == nil }); len(records) == 0 {
		return Reach{}, reg.unknownHosts(names)
	}
	topologies, err := reg.corrected(ctx, records)
	if err != nil {
		return Reach{}, err
	}
	// One rank on one host of each kind decides as much as the whole job would.
	var placed mapping.Placed
	seen := map[*topology.Node]bool{}
	for i, node := range topologies {
		if !seen[node] {
			placed.Add(records[i].Name, mapping.ShapeOf(node, node.Allowed, []cpuset.Set{node.Allowed}), mapping.Ranks{}.Append(len(seen)))
			seen[node] = true
		}
	}
	plan, err := placement.SolveMapped(ctx, placed.Result(), placement.Options{})
	if errors.Is(err, fault.Unsatisfiable) {
		return Reach{Vouched: vouched}, nil
	} else if err != nil {
		return Reach{}, err
	}
	reach := Reach{Network: plan.Network, Vouched: vouched}
	for _, fabric := range plan.Fabrics {
		if fabric.Name != "" {
			reach.Fabrics = append(reach.Fabrics, fabric.Name)
		}
	}
	return reach, nil
}
