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

// mapJob maps a job. Ranks that are to have cores of their own get them only once they have
// their GPUs, so until then they are bound no more narrowly than the user mapped them.
func mapJob(ctx context.Context, job Job, nodes []*topology.Node) (*mapping.Result, error) {
	spec := &job.Mapping
	if job.GPUsPerRank == 0 || spec.Rankfile != nil {
		return mapRanks(ctx, job, nodes)
	}
	spec.MapBy.Object = cmp.Or(spec.MapBy.Object, mapping.GPU)
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	if err := fitSlotsToGPUs(&job, nodes); err != nil {
		return nil, err
	}
	open := spec.MapBy.CoresPerRank == 0 && (spec.BindTo.Object == mapping.Default || spec.BindTo.Object == mapping.GPU)
	switch by := spec.MapBy.Object; {
	case !open || by == mapping.Core || by == mapping.HWThread || by == mapping.Rail:
		return mapRanks(ctx, job, nodes)
	case by == mapping.GPU || by == mapping.Node || by == mapping.Slot:
		spec.BindTo = mapping.BindTo{Object: mapping.None}
	default:
		spec.BindTo = mapping.BindTo{Object: by, OverloadAllowed: true}
	}
	mapped, err := mapRanks(ctx, job, nodes)
	if err == nil {
		mapped.Spec.BindTo = mapping.BindTo{Object: mapping.GPU}
	}
	return mapped, err
}

// fitSlotsToGPUs gives each host a slot for each rank that it has GPUs for, or keeps the fewer that it has.
// Where ranks may share GPUs it leaves the slots alone, except under --map-by gpu without both slots and --np given.
func fitSlotsToGPUs(job *Job, nodes []*topology.Node) error {
	spec, share := job.Mapping, sharesGPUs(job.Mapping)
	job.Hosts = slices.Clone(job.Hosts)
	groups, room := map[*topology.Node]int{}, 0
	for i, node := range nodes {
		if groups[node] == 0 {
			groups[node] = len(gpuGroups(node, job.GPUsPerRank))
		}
		host := &job.Hosts[i]
		switch stated := cmp.Or(host.Slots, host.MaxSlots); {
		case groups[node] == 0:
			return fault.Unsatisfiable.Errorf("%s has %d GPUs, and each rank needs %d; ask for fewer or leave the host out", host.Name, len(node.GPUs), job.GPUsPerRank)
		case spec.MapBy.PerObject > 0, share && (spec.MapBy.Object != mapping.GPU || stated > 0 && spec.Ranks > 0):
		default:
			host.Slots = min(cmp.Or(stated, groups[node]), groups[node])
			room += host.Slots
		}
	}
	if room > 0 && spec.Ranks > room && !share {
		return fault.Unsatisfiable.Errorf("the hosts have GPUs and slots for %d ranks, not %d; %s", room, spec.Ranks, fewerRanksOrShare)
	}
	return nil
}

// mapRanks maps a job, towards its cards or GPUs if it maps by those. That needs the usable ports, and
// they depend on which hosts get ranks: one that is only on fabric B keeps the others off fabric A.
// So it maps as if each host were alone, and again if the hosts together have other ports.
func mapRanks(ctx context.Context, job Job, nodes []*topology.Node) (*mapping.Result, error) {
	if by := job.Mapping.MapBy.Object; by != mapping.Rail && by != mapping.GPU {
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

// narrowToFabric marks the ports that a job on just those hosts could not use.
// It drops the error for hosts that share no fabric, which solve reports later.
func narrowToFabric(hostGroups []*hostGroup, options Options) {
	_ = (&jobPlanner{Plan: &Plan{Options: options}, hostGroups: hostGroups}).chooseFabrics()
}

func mapBesideDevices(ctx context.Context, job Job, nodes []*topology.Node, groupOf func(*topology.Node) *hostGroup) (*mapping.Result, error) {
	targets := mapping.Targets(func(node *topology.Node) []cpuset.Set { return railTargets(groupOf(node)) })
	if job.Mapping.MapBy.Object == mapping.GPU {
		var err error
		if targets, err = gpuTargets(ctx, job, nodes, groupOf); err != nil {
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

// gpuTargets returns the CPUs beside each group of GPUs that the job will use.
func gpuTargets(ctx context.Context, job Job, nodes []*topology.Node, groupOf func(*topology.Node) *hostGroup) (mapping.Targets, error) {
	ranks := map[*topology.Node]int{}
	for i, node := range nodes {
		most := mapping.MaxRanks
		if job.Mapping.MapBy.PerObject == 0 {
			most = min(cmp.Or(job.Hosts[i].Slots, most), cmp.Or(job.Mapping.Ranks, most))
		}
		ranks[node] = max(ranks[node], most)
	}
	targets := map[*topology.Node][]cpuset.Set{}
	for node, count := range ranks {
		// A job that leaves GPUs idle takes those that share the fewest cards.
		groups := gpuGroups(node, job.GPUsPerRank)
		anywhere := slices.Repeat([][]float64{make([]float64, len(groups))}, min(count, len(groups)))
		chosen, err := groupOf(node).matchGPUs(ctx, groups, anywhere)
		if err != nil {
			return nil, err
		}
		for _, group := range chosen {
			targets[node] = append(targets[node], cpusBeside(node, group))
		}
	}
	return func(node *topology.Node) []cpuset.Set { return targets[node] }, nil
}
