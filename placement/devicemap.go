package placement

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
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
// So it maps as if each host were alone and, if the hosts differ, again with the ports that they have together.
func mapRanks(ctx context.Context, job Job, nodes []*topology.Node) (*mapping.Result, error) {
	if by := job.Mapping.MapBy.Object; by != mapping.Rail && by != mapping.GPU {
		return mapping.Map(ctx, job.Mapping, job.Hosts, nodes, nil)
	}
	groupOf := map[*topology.Node]*hostGroup{}
	narrow := func(hostGroups ...*hostGroup) {
		// Hosts that share no fabric are refused later, by solve.
		_ = (&jobPlanner{Plan: &Plan{Options: job.Options}, hostGroups: hostGroups}).chooseFabrics()
		for _, hg := range hostGroups {
			groupOf[hg.node] = hg
		}
	}
	for _, node := range nodes {
		if groupOf[node] == nil {
			narrow(newHostGroup(node, job.Options))
		}
	}
	mapped, err := mapBesideDevices(ctx, job, nodes, groupOf)
	if err != nil || len(groupOf) == 1 {
		return mapped, err
	}
	together, _ := groupHosts(mapped, job.Options)
	narrow(together...)
	return mapBesideDevices(ctx, job, nodes, groupOf)
}

func mapBesideDevices(ctx context.Context, job Job, nodes []*topology.Node, groupOf map[*topology.Node]*hostGroup) (_ *mapping.Result, err error) {
	mostRanks := map[*topology.Node]int{}
	for i, node := range nodes {
		most := mapping.MaxRanks
		if job.Mapping.MapBy.PerObject == 0 {
			most = min(cmp.Or(job.Hosts[i].Slots, most), cmp.Or(job.Mapping.Ranks, most))
		}
		mostRanks[node] = max(mostRanks[node], most)
	}
	targets := map[*topology.Node][]cpuset.Set{}
	for node, hg := range groupOf {
		if job.Mapping.MapBy.Object == mapping.Rail {
			targets[node] = hg.railTargets()
		} else if targets[node], err = hg.gpuTargets(ctx, mostRanks[node], job.GPUsPerRank); err != nil {
			return nil, err
		}
	}
	return mapping.Map(ctx, job.Mapping, job.Hosts, nodes, func(node *topology.Node) []cpuset.Set { return targets[node] })
}

// railTargets returns the CPUs beside each usable card: the first card of each socket, then the second, and so on.
func (hg *hostGroup) railTargets() []cpuset.Set {
	cards := slices.Compact(lists.Map(hg.usable(), func(p int) *topology.Card { return hg.ports[p].Card }))
	sockets := func(card *topology.Card) []int { return hg.node.SocketsOf(card.Attachment) }
	turn, onSockets := map[*topology.Card]int{}, map[string]int{}
	for _, card := range cards {
		onSockets[fmt.Sprint(sockets(card))]++
		turn[card] = onSockets[fmt.Sprint(sockets(card))]
	}
	slices.SortStableFunc(cards, func(a, b *topology.Card) int { return cmp.Or(turn[a]-turn[b], slices.Compare(sockets(a), sockets(b))) })
	return lists.Map(cards, func(card *topology.Card) cpuset.Set { return hg.node.CPUsBeside(card.Attachment) })
}

// gpuTargets returns the CPUs beside each group of GPUs that so many ranks will use.
// A job that leaves GPUs idle takes those that share the fewest cards.
func (hg *hostGroup) gpuTargets(ctx context.Context, ranks, perRank int) ([]cpuset.Set, error) {
	groups := gpuGroups(hg.node, perRank)
	anywhere := slices.Repeat([][]float64{make([]float64, len(groups))}, min(ranks, len(groups)))
	chosen, err := hg.matchGPUs(ctx, groups, anywhere)
	return lists.Map(chosen, func(group []int) cpuset.Set { return cpusBeside(hg.node, group) }), err
}
