package linkhealth

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// InUse returns the ports that jobs may get.
func InUse(node *topology.Node) []topology.PortRef {
	return lists.Where(node.Ports(), func(p topology.PortRef) bool { return p.InService() && p.Alive() && node.WhyUnfit(p) == "" })
}

// Physical returns those of InUse that have links of their own, as virtual functions do not.
func Physical(node *topology.Node) []topology.PortRef {
	return lists.Where(InUse(node), func(p topology.PortRef) bool { return !p.Virtual })
}

// fallbackRate is 4X SDR, at which every InfiniBand link starts.
const fallbackRate topology.Speed = 10

// slower allows for the rounding in exports.
func slower(a, b topology.Speed) bool { return a.Known() && a < 0.95*b }

// Peers holds the speeds of a cluster's ports. The kernel does not say what a
// port is capable of, so the same port of like hosts stands in for that.
type Peers map[peerKey]peerSpeeds

// peerKey keeps other models of host or card apart, which may have other speeds in the same slot.
type peerKey struct {
	slot        topology.PortID
	network     topology.Network
	capableLink topology.Speed
	cores       int
	hasGPUs     bool
}

// peerSpeeds has an entry for each host, in order of speed.
type peerSpeeds struct{ links, rates []topology.Speed }

func keyOf(node *topology.Node, port topology.PortRef) peerKey {
	return peerKey{SlotOf(port.ID()), port.Fabric.Network, port.Card.CapableLink, len(node.Cores), len(node.GPUs) > 0}
}

// PeersAmong surveys hosts.
func PeersAmong(hosts []topology.Host) Peers {
	counts := map[*topology.Node]int{}
	for _, host := range hosts {
		counts[host.Topology]++
	}
	peers := Peers{}
	for node, count := range counts {
		for _, port := range InUse(node) {
			// A card whose source does not say what it is capable of is compared with all.
			own, anyCard := keyOf(node, port), keyOf(node, port)
			anyCard.capableLink = 0
			for _, key := range slices.Compact([]peerKey{own, anyCard}) {
				peers[key] = peerSpeeds{
					append(peers[key].links, slices.Repeat([]topology.Speed{port.Card.Link}, count)...),
					append(peers[key].rates, slices.Repeat([]topology.Speed{port.Rate}, count)...),
				}
			}
		}
	}
	for _, speeds := range peers {
		slices.Sort(speeds.links)
		slices.Sort(speeds.rates)
	}
	return peers
}

// usual is the highest speed that at least half of the hosts reach, so that a few newer ones do not make the rest look slow.
func usual(speeds []topology.Speed) topology.Speed { return speeds[len(speeds)/2] }

// SlowPCIe says how the PCIe link of a port in use falls short, as in "runs at 32 Gb/s, but ...", or returns "".
func (p Peers) SlowPCIe(node *topology.Node, port topology.PortRef) string {
	switch card, elsewhere := port.Card, usual(p[keyOf(node, port)].links); {
	case slower(card.Link, card.CapableLink):
		return fmt.Sprintf("runs at %s, but the card is capable of %s", card.Link, card.CapableLink)
	case !card.CapableLink.Known() && slower(card.Link, elsewhere):
		return fmt.Sprintf("runs at %s, where other hosts have %s", card.Link, elsewhere)
	}
	return ""
}

// SlowRate is SlowPCIe for the port's own link.
func (p Peers) SlowRate(node *topology.Node, port topology.PortRef) string {
	if port.RateSetBy != "" {
		return ""
	}
	for _, other := range Physical(node) {
		alike := other.Fabric == port.Fabric && other.Card.CapableLink == port.Card.CapableLink && !port.Fabric.Network.IsEthernet()
		if alike && slower(port.Rate, other.Rate) {
			return fmt.Sprintf("runs at %s, but %s runs at %s on the same fabric", port.Rate, other.Name(), other.Rate)
		}
	}
	if elsewhere := usual(p[keyOf(node, port)].rates); slower(port.Rate, elsewhere) {
		return fmt.Sprintf("runs at %s, where other hosts have %s", port.Rate, elsewhere)
	}
	if port.Fabric.Network == topology.InfiniBand && port.Rate.Known() && port.Rate <= fallbackRate {
		return fmt.Sprintf("runs at %s, which is what a link falls back to when it cannot train any faster", port.Rate)
	}
	return ""
}

// AddSlowLinks adds to the hosts' problems the links that were slow from the start.
func AddSlowLinks(hosts []topology.Host) {
	peers, slowOf := PeersAmong(hosts), map[*topology.Node][]topology.LinkProblem{}
	for i := range hosts {
		host := &hosts[i]
		slow, judged := slowOf[host.Topology]
		if !judged {
			slow = peers.slowLinks(host.Topology)
			slowOf[host.Topology] = slow
		}
		for _, problem := range slow {
			if !slices.ContainsFunc(host.Problems, sameAs(problem)) {
				host.Problems = append(host.Problems, problem)
			}
		}
	}
}

// slowLinks passes over a speed that most of several hosts share: they were built so, and no drain would help.
func (p Peers) slowLinks(node *topology.Node) (slow []topology.LinkProblem) {
	isOdd := func(speed topology.Speed, all []topology.Speed) bool {
		return len(all) == 1 || slower(speed, usual(all))
	}
	for _, port := range Physical(node) {
		peers := p[keyOf(node, port)]
		if how := p.SlowRate(node, port); how != "" && isOdd(port.Rate, peers.rates) {
			slow = append(slow, topology.LinkProblem{Port: port.ID(), Kind: topology.LinkSlow, Detail: how})
		} else if how := p.SlowPCIe(node, port); how != "" && isOdd(port.Card.Link, peers.links) {
			slow = append(slow, topology.LinkProblem{Port: port.ID(), Kind: topology.LinkSlow, Detail: behindPCIe + how})
		}
	}
	return slow
}

const behindPCIe = "is on a PCIe link that "
