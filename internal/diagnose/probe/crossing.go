package probe

import (
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// crossing is what is left of the speed from another socket, on hosts of one kind. Zero is unknown.
type crossing struct {
	kind              string
	hosts             []string
	oneFlow, allCards float64
}

// measureCrossing repeats sound flows with their processes on another socket than their cards.
// A host sends or receives in a round, so it takes two turns where unlike hosts are each other's peers.
func (p *prober) measureCrossing() error {
	var bySender lists.Groups[*host, flow]
	for _, own := range p.ports {
		at := slices.IndexFunc(p.timed[own], func(f flow) bool { return f[sender] == own && p.sound(own, sender) && p.sound(f[receiver], receiver) })
		if at >= 0 && own.host.offSocket(own.Card, own.host.farSocket()) {
			bySender.Add(own.host, p.timed[own][at])
		}
	}
	for range 2 {
		var one, all []flow
		busy := map[*host]bool{}
		for h, flows := range bySender.All() {
			measured := slices.ContainsFunc(p.crossings, func(c crossing) bool { return c.kind == h.kind })
			if measured || busy[h] || slices.ContainsFunc(flows, func(f flow) bool { return busy[f[receiver].host] }) {
				continue
			}
			flows, _ = sideBySide(flows)
			one, all = append(one, flows[0]), append(all, flows...)
			for _, f := range flows {
				busy[h], busy[f[receiver].host] = true, true
			}
		}
		if one == nil {
			break
		}
		alone, err := p.factors("one flow across sockets", one)
		together := alone
		if err == nil && len(all) > len(one) {
			together, err = p.factors("all far cards at once", all)
		}
		if err != nil {
			return err
		}
		for _, h := range p.hosts {
			if together[h.kind] != 0 {
				p.crossings = append(p.crossings, crossing{h.kind, p.hostsWhere(func(other *host) bool { return other.kind == h.kind }), alone[h.kind], together[h.kind]})
				delete(together, h.kind)
			}
		}
	}
	return nil
}

// factors runs flows from afar, and returns for each kind of host the median of its senders' far over near speeds.
func (p *prober) factors(purpose string, flows []flow) (map[string]float64, error) {
	outcomes, err := p.run(purpose, p.timedRound(flows, farCPUs))
	near, far, failed := map[*host]topology.Speed{}, map[*host]topology.Speed{}, map[*host]bool{}
	for _, f := range flows {
		h := f[sender].host
		near[h] += min(f[sender].best[sender], f[receiver].best[receiver])
		far[h] += outcomes[f].speed
		failed[h] = failed[h] || !outcomes[f].speed.Known()
	}
	ratios, factors := map[string][]float64{}, map[string]float64{}
	for h := range near {
		if !failed[h] {
			ratios[h.kind] = append(ratios[h.kind], float64(far[h]/near[h]))
		}
	}
	for kind, all := range ratios {
		factors[kind] = min(max(math.Round(100*quantile(all, 0.5))/100, topology.MinRemoteFactor), 1)
	}
	return factors, err
}

// farCPUs puts both ends far from their cards, as they are in a job. A receiver of another kind stays near, so as not to count for the sender's.
func farCPUs(f flow, end int) cpuset.Set {
	if h := f[end].host; h.kind == f[sender].host.kind {
		return h.Topology.Sockets[h.farSocket()]
	}
	return nearCPUs(f, end)
}

// farSocket returns the socket that the most cards are not on.
func (h *host) farSocket() (socket int) {
	most := 0
	for s, cpus := range h.Topology.Sockets {
		far := lists.Where(h.Topology.Ports(), func(ref topology.PortRef) bool { return h.offSocket(ref.Card, s) })
		if len(far) > most && !cpus.IsEmpty() {
			socket, most = s, len(far)
		}
	}
	return socket
}

func (h *host) offSocket(card *topology.Card, socket int) bool {
	sockets := h.Topology.SocketsOf(card.Attachment)
	return len(sockets) > 0 && !slices.Contains(sockets, socket) && !h.Topology.Sockets[socket].IsEmpty()
}
