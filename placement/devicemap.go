package placement

import (
	"cmp"
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// mapRanks maps a job, towards its cards or GPUs if it maps by rail or has GPUs
// and leaves the mapping open. Which hosts share the job, and so which ports it
// can use, is known only once the ranks are mapped; if that changes the targets, they are mapped again.
func mapRanks(ctx context.Context, job Job, nodes []*topology.Node) (*mapping.Result, error) {
	mapBy := &job.Mapping.MapBy
	if job.GPUsPerRank > 0 && mapBy.Object == mapping.Default && job.Mapping.Rankfile == nil {
		mapBy.Object = mapping.GPU
	}
	if mapBy.Object != mapping.Rail && mapBy.Object != mapping.GPU {
		return mapping.Map(ctx, job.Mapping, job.Hosts, nodes, nil)
	}
	known := map[*topology.Node]*hostGroup{}
	groupOf := func(node *topology.Node) *hostGroup {
		if known[node] == nil {
			known[node] = newHostGroup(node, job.Options)
			narrowToFabric([]*hostGroup{known[node]}, job.Options)
		}
		return known[node]
	}
	mapped, err := mapBesideDevices(ctx, job, nodes, groupOf)
	if err != nil {
		return nil, err
	}
	together, _ := groupHosts(mapped, job.Options)
	narrowToFabric(together, job.Options)
	changed := false
	for _, hg := range together {
		if len(hg.usable()) > 0 && !slices.Equal(hg.usable(), groupOf(hg.node).usable()) {
			known[hg.node], changed = hg, true
		}
	}
	if changed {
		return mapBesideDevices(ctx, job, nodes, groupOf)
	}
	return mapped, nil
}

// narrowToFabric takes ports out of play as a job on just those hosts would.
// Where they share no fabric, planning the job itself says so.
func narrowToFabric(hostGroups []*hostGroup, options Options) {
	_ = (&jobPlanner{Plan: &Plan{Options: options}, hostGroups: hostGroups}).chooseFabrics()
}

func mapBesideDevices(ctx context.Context, job Job, nodes []*topology.Node, groupOf func(*topology.Node) *hostGroup) (*mapping.Result, error) {
	targets := mapping.Targets(func(node *topology.Node) []cpuset.Set { return railTargets(groupOf(node)) })
	if job.Mapping.MapBy.Object == mapping.GPU {
		var err error
		if targets, err = gpuTargets(ctx, &job, nodes, groupOf); err != nil {
			return nil, err
		}
	}
	return mapping.Map(ctx, job.Mapping, job.Hosts, nodes, targets)
}

// railTargets returns the CPUs beside each usable card, taking the sockets in turn.
func railTargets(hg *hostGroup) []cpuset.Set {
	type target struct {
		cpus    cpuset.Set
		sockets []int
		turn    int
	}
	var targets []target
	for c, card := range hg.node.Cards {
		if !slices.ContainsFunc(hg.usable(), func(p int) bool { return hg.ports[p].CardIndex == c }) {
			continue
		}
		t := target{cpus: hg.node.CPUsBeside(card.Attachment), sockets: hg.node.SocketsOf(card.Attachment)}
		for _, earlier := range targets {
			if slices.Equal(earlier.sockets, t.sockets) {
				t.turn++
			}
		}
		targets = append(targets, t)
	}
	slices.SortStableFunc(targets, func(a, b target) int {
		return cmp.Or(cmp.Compare(a.turn, b.turn), slices.Compare(a.sockets, b.sockets))
	})
	cpus := make([]cpuset.Set, len(targets))
	for i, t := range targets {
		cpus[i] = t.cpus
	}
	return cpus
}

// gpuTargets returns the CPUs beside each group of GPUs, and gives each host a slot for each group.
func gpuTargets(ctx context.Context, job *Job, nodes []*topology.Node, groupOf func(*topology.Node) *hostGroup) (mapping.Targets, error) {
	groups, wanted := map[*topology.Node][][]int{}, map[*topology.Node]int{}
	job.Hosts = slices.Clone(job.Hosts)
	room := 0
	for i, node := range nodes {
		if groups[node] == nil {
			groups[node] = gpuGroups(node, job.GPUsPerRank)
		}
		host, slots := &job.Hosts[i], len(groups[node])
		switch {
		case slots == 0:
			return nil, fault.Unsatisfiable.Errorf("%s has %d GPUs, and each rank needs %d; ask for fewer or leave the host out", host.Name, len(node.GPUs), job.GPUsPerRank)
		case job.Mapping.MapBy.PerObject > 0:
			wanted[node] = slots
			continue
		case host.Slots == 0 || host.Slots > slots && !sharesGPUs(job.Mapping):
			host.Slots = slots
		}
		room += host.Slots
		wanted[node] = max(wanted[node], min(host.Slots, slots, cmp.Or(job.Mapping.Ranks, slots)))
	}
	if room > 0 && job.Mapping.Ranks > room && !sharesGPUs(job.Mapping) {
		return nil, fault.Unsatisfiable.Errorf("the hosts have GPUs and slots for %d ranks, not %d; %s", room, job.Mapping.Ranks, fewerRanksOrShare)
	}
	targets := map[*topology.Node][]cpuset.Set{}
	for node, count := range wanted {
		// A job that leaves GPUs idle takes those that share the fewest cards.
		anywhere := slices.Repeat([][]float64{make([]float64, len(groups[node]))}, count)
		chosen, err := groupOf(node).matchGPUs(ctx, groups[node], anywhere)
		if err != nil {
			return nil, err
		}
		for _, group := range chosen {
			var cpus cpuset.Set
			for _, g := range group {
				cpus = cpuset.Union(cpus, node.CPUsBeside(node.GPUs[g].Attachment))
			}
			targets[node] = append(targets[node], cpus)
		}
	}
	return func(node *topology.Node) []cpuset.Set { return targets[node] }, nil
}
