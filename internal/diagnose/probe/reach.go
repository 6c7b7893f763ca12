package probe

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// reachOptions sends a few full packets, so that a link which passes only small ones does not count.
	reachOptions    = "-s 8192 -n 8"
	mostReachRounds = 6
	// mostPlanes is how many of the largest groups every other is tried against.
	mostPlanes = 16
	// mostFlowsPerPort bounds the processes of a round on a host.
	mostFlowsPerPort = 4
)

// findFabrics joins ports into groups by the flows that arrive. The first round goes
// along each rail, and the others try one flow between each two groups that are left.
func (p *prober) findFabrics() error {
	alongRails := rings(p.ports, func(p *port) [2]any { return [2]any{p.Fabric.Network, p.rail} })
	for i := range mostReachRounds {
		flows := alongRails
		if i > 0 || flows == nil {
			if flows = p.betweenGroups(); flows == nil {
				break
			}
		}
		outcomes, err := p.run("which ports reach each other", round{flows: flows, options: reachOptions})
		if err != nil {
			return err
		}
		learnt := false
		for _, f := range flows {
			o := outcomes[f]
			learnt = learnt || o.failure == ""
			if a, b := f[sender].root(), f[receiver].root(); o.arrived && a != b {
				b.joined = a
			} else if o.apart {
				p.apart = append(p.apart, f)
			}
		}
		if !learnt && i == 0 {
			return fault.Unavailable.Errorf("ib_write_bw failed between all ports, as from %s: %s", flows[0], outcomes[flows[0]].failure)
		}
		if !learnt {
			break
		}
	}
	p.settleFabrics()
	return nil
}

func (p *port) root() *port {
	if p.joined == nil {
		return p
	}
	p.joined = p.joined.root()
	return p.joined
}

// groups returns the working ports that are joined so far, the largest group first,
// and a test of whether two of the groups are known to be apart.
func (r *Result) groups() (groups [][]*port, areApart func(a, b []*port) bool) {
	groups = lists.LargestFirst(lists.Where(r.ports, func(p *port) bool { return p.broken == "" }), (*port).root)
	failed := map[flow]bool{}
	for _, f := range r.apart {
		a, b := f[sender].root(), f[receiver].root()
		failed[flow{a, b}], failed[flow{b, a}] = true, true
	}
	return groups, func(a, b []*port) bool {
		return a[0].Fabric.Network != b[0].Fabric.Network || failed[flow{a[0].root(), b[0].root()}]
	}
}

func (r *Result) betweenGroups() (flows []flow) {
	groups, areApart := r.groups()
	load := map[*port]int{}
	connect := func(a, b []*port) {
		for _, to := range b {
			for i := 0; i < len(a) && load[to] < mostFlowsPerPort; i++ {
				// Two ports of one host are the last resort, as they say less of what other hosts reach.
				from, lastResort := a[i], len(r.hosts) == 1 || len(a)+len(b) == 2
				if load[from] < mostFlowsPerPort && (from.host != to.host || lastResort && !refuse(from, to)) {
					flows, load[from], load[to] = append(flows, flow{from, to}), load[from]+1, load[to]+1
					return
				}
			}
		}
	}
	for i, group := range groups {
		for _, larger := range groups[:min(i, mostPlanes)] {
			if !areApart(larger, group) {
				connect(larger, group)
			}
		}
	}
	return flows
}

// refuse reports whether the kernel keeps two ports of one host from each other, whatever their cables.
func refuse(a, b *port) bool {
	return len(topology.RefusingNeighbours([]topology.PortRef{a.PortRef, b.PortRef})) > 0
}

// settleFabrics keeps the groups that are known to be apart from the larger ones. To call
// any other a fabric of its own would keep jobs off ports that may well reach each other.
func (r *Result) settleFabrics() {
	groups, areApart := r.groups()
	tried := map[*port]bool{}
	for _, f := range r.apart {
		tried[f[sender]], tried[f[receiver]] = true, true
		if f[sender].root() == f[receiver].root() {
			r.problems.Add("the packets found no way, although both ports reach a third", f.String())
		}
	}
	for _, group := range groups {
		unsettled := func(larger []*port) bool { return !areApart(larger, group) }
		if (len(group) > 1 || tried[group[0]]) && !slices.ContainsFunc(r.fabrics[:min(len(r.fabrics), mostPlanes)], unsettled) {
			r.fabrics = append(r.fabrics, group)
			continue
		}
		why := "it is unknown which other ports it reaches"
		if len(r.hosts) == 1 && group[0].RefusesLocal {
			why = "the host's other ports cannot reach it; name a second host, or as root run '" + topology.AcceptLocal + "'"
		}
		for _, p := range group {
			r.problems.Add(why, p.String())
		}
	}
	// Planes get the same numbers each time, whichever has lost a port.
	slices.SortStableFunc(r.fabrics, func(a, b []*port) int {
		return cmp.Or(cmp.Compare(min(len(b), 2), min(len(a), 2)), cmp.Compare(a[0].rail, b[0].rail))
	})
}
