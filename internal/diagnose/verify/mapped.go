package verify

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Mapped returns where the launcher put the reader's ranks, and so where it puts
// the job's. nodeOf returns a host's hardware, which must have the ports that the reader saw.
func (r Reading) Mapped(nodeOf func(host string) (*topology.Node, error)) (*mapping.Result, error) {
	cpus, ranks := map[string][]cpuset.Set{}, map[string]mapping.Ranks{}
	for rank := range len(r) {
		answer := r[rank]
		if answer == nil {
			return nil, fault.Unavailable.Errorf("rank %d did not say where it runs", rank)
		}
		cpus[answer.Host], ranks[answer.Host] = append(cpus[answer.Host], answer.CPUs), ranks[answer.Host].Append(rank)
	}
	if len(r) == 0 || len(r.sampled()) != len(ranks) {
		return nil, fault.Unavailable.Errorf("the launcher's hosts cannot be told apart by their names")
	}
	var placed mapping.Placed
	for _, rank := range r.sampled() {
		host := r[rank].Host
		node, err := nodeOf(host)
		if err != nil {
			return nil, err
		}
		if !r[rank].fits(node, cpus[host]) {
			return nil, fault.Unsatisfiable.Errorf("%s has other ports or CPUs than railyard takes it to have; describe the hosts with --topology or --server", host)
		}
		placed.Add(host, mapping.ShapeOf(node, mapping.Visible(node, cpuset.Set{}), cpus[host]), ranks[host])
	}
	return placed.Result(), nil
}

func (a *Answer) fits(node *topology.Node, ranks []cpuset.Set) bool {
	for _, port := range node.Ports() {
		if port.Alive() && !slices.ContainsFunc(a.samples[0]["port"], func(d device) bool { return d.name == port.Name() && d.active() }) {
			return false
		}
	}
	all := node.CPUs()
	return !slices.ContainsFunc(ranks, func(cpus cpuset.Set) bool { return cpus.IsEmpty() || !all.Covers(cpus) })
}
