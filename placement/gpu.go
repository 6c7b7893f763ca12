package placement

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// withGivenGPUs returns each host's node as the job's ranks see it. Like hosts with the same GPUs still share one.
func withGivenGPUs(hosts []mapping.Host, nodes []*topology.Node) (_ []*topology.Node, err error) {
	type likeness struct {
		node       *topology.Node
		numbers    string
		renumbered bool
	}
	seen, nodes := map[likeness]*topology.Node{}, slices.Clone(nodes)
	for i, host := range hosts {
		key := likeness{nodes[i], host.GPUs.Numbers.String(), host.GPUs.Renumbered}
		if seen[key] == nil {
			if seen[key], err = host.GPUs.On(nodes[i]); err != nil {
				return nil, fmt.Errorf("host %s: %w", host.Name, err)
			}
		}
		nodes[i] = seen[key]
	}
	return nodes, nil
}

// cpusBeside returns the CPUs of the GPUs' NUMA nodes; none if their place is unknown.
func cpusBeside(node *topology.Node, gpus []int) (cpus cpuset.Set) {
	for _, g := range gpus {
		cpus = cpuset.Union(cpus, node.LocalCPUs(node.GPUs[g].Attachment))
	}
	return cpus
}

// withOwnCores divides the host's cores among its ranks, each beside its GPUs. A rank that the user
// mapped to a socket or NUMA node stays there. With more ranks than cores, nothing changes.
func withOwnCores(shape mapping.Shape, gpus [][]int) mapping.Shape {
	beside := make([]cpuset.Set, len(gpus))
	for rank, binding := range shape.Bindings {
		beside[rank] = cpusBeside(shape.Node, gpus[rank])
		if !binding.CPUs.Equal(shape.CPUs) {
			if beside[rank] = beside[rank].Intersect(binding.CPUs); beside[rank].IsEmpty() {
				beside[rank] = binding.CPUs
			}
		}
	}
	if own := shape.Divide(beside); own != nil {
		shape.Bindings = own
	}
	return shape
}

// gpuGroups cuts the node's compute GPUs into groups of that size, neighbours together.
func gpuGroups(node *topology.Node, size int) [][]int {
	gpus := node.ComputeGPUs()
	if size > 1 {
		slices.SortStableFunc(gpus, func(a, b int) int {
			return slices.Compare(node.SocketsOf(node.GPUs[a].Attachment), node.SocketsOf(node.GPUs[b].Attachment))
		})
	}
	return slices.Collect(slices.Chunk(gpus[:len(gpus)/size*size], size))
}

func sharesGPUs(spec mapping.Spec) bool {
	return spec.MapBy.Oversubscribe || spec.MapBy.Object == mapping.GPU && spec.MapBy.PerObject > 1
}

const fewerRanksOrShare = "ask for fewer ranks, add hosts, or let ranks share GPUs with --oversubscribe"

// assignGPUs gives each rank the free GPUs nearest its CPUs. It returns nil for a job without GPUs.
func assignGPUs(ctx context.Context, hg *hostGroup, bindings []mapping.Binding, perRank int, share bool) ([][]int, error) {
	if perRank == 0 {
		return nil, nil
	}
	groups := gpuGroups(hg.node, perRank)
	if len(groups) == 0 || len(groups) < len(bindings) && !share {
		return nil, fault.Unsatisfiable.Errorf("%s has %d GPUs, too few to give %d ranks %d each; %s", hg.names(), len(hg.node.GPUs), len(bindings), perRank, fewerRanksOrShare)
	}
	viewsFrom := viewsOf(hg.node, lists.Map(hg.node.GPUs, func(gpu topology.GPU) topology.Attachment { return gpu.Attachment }))
	distances := make([][]float64, len(bindings))
	for seat, binding := range bindings {
		views := viewsFrom(binding.CPUs)
		distances[seat] = make([]float64, len(groups))
		for i, group := range groups {
			for _, g := range group {
				distances[seat][i] += float64(views[g].planned)
			}
		}
	}
	return hg.matchGPUs(ctx, groups, distances)
}

// matchGPUs gives a group of GPUs to each rank, so that as few ranks as possible share their nearest
// cards, and then for the least total distance. It borrows the solver for ports: each group
// stands for a port, and groups that have the same nearest cards for the ports of one card.
func (hg *hostGroup) matchGPUs(ctx context.Context, groups [][]int, distances [][]float64) ([][]int, error) {
	var problem assign.Problem
	var all []int
	neighbourhoods := map[string]int{}
	// Among equals, a group with a card on its own socket goes first.
	const tieBreak = 0.5
	handicap := make([]float64, len(groups))
	for i, group := range groups {
		nearest := hg.nearestToGPUs(group, hg.usable())
		if !slices.ContainsFunc(nearest, func(p int) bool { return hg.onSocketOf(group[0], p) }) {
			handicap[i] = tieBreak
		}
		cards := fmt.Sprint(nearest)
		if _, seen := neighbourhoods[cards]; !seen {
			neighbourhoods[cards] = len(problem.CardSpeeds)
			problem.CardSpeeds = append(problem.CardSpeeds, 0)
		}
		problem.CardSpeeds[neighbourhoods[cards]]++
		problem.Ports = append(problem.Ports, assign.Port{Card: neighbourhoods[cards], Speed: 1, Weight: 1, Cable: i, CableSpeed: 1, Order: i})
		all = append(all, i)
	}
	var ranksOf [][]int
	for rank, distance := range distances {
		distance = slices.Clone(distance)
		for i := range distance {
			distance[i] += handicap[i]
		}
		c := slices.IndexFunc(problem.Classes, func(c assign.Class) bool { return slices.Equal(c.Distance, distance) })
		if c < 0 {
			c, ranksOf = len(ranksOf), append(ranksOf, nil)
			problem.Classes = append(problem.Classes, assign.Class{Distance: distance, Choices: [][]int{all}})
		}
		problem.Classes[c].Ranks++
		ranksOf[c] = append(ranksOf[c], rank)
	}
	matches, err := problem.Exact(ctx)
	gpus := make([][]int, len(distances))
	for _, match := range matches {
		for _, rank := range ranksOf[match.Class][:match.Ranks] {
			gpus[rank] = groups[match.Ports[0]]
		}
		ranksOf[match.Class] = ranksOf[match.Class][match.Ranks:]
	}
	return gpus, err
}

// nearestToGPUs returns those of the ports that are nearest to one of the GPUs: on its socket
// if any is, behind the most PCI bridges in common, and then at the least NUMA distance.
func (hg *hostGroup) nearestToGPUs(gpus, ports []int) []int {
	var nearest []int
	for _, g := range gpus {
		gpu := hg.node.GPUs[g].Attachment
		onSocket := prefer(ports, func(p int) bool { return hg.onSocketOf(g, p) })
		onTree := least(onSocket, func(p int) float64 {
			return float64(len(gpu.Bridges) - gpu.SharedBridges(hg.ports[p].Card.Attachment))
		})
		nearest = append(nearest, least(onTree, func(p int) float64 {
			distance := topology.UnknownDistance
			if gpu.LocalityKnown() {
				distance = hg.node.DistanceTo(hg.node.NUMAIndex(gpu.NUMA[0]), hg.ports[p].Card.Attachment)
			}
			return float64(cmp.Or(distance, hg.node.LargestDistance()))
		})...)
	}
	slices.Sort(nearest)
	return slices.Compact(nearest)
}

func (hg *hostGroup) onSocketOf(gpu, port int) bool {
	sockets := hg.node.SocketsOf(hg.node.GPUs[gpu].Attachment)
	return slices.ContainsFunc(hg.node.SocketsOf(hg.ports[port].Card.Attachment), func(s int) bool { return slices.Contains(sockets, s) })
}
