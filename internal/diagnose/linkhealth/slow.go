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

// UsualSpeeds holds the speeds of a cluster's ports. The kernel does not say what a
// port is capable of, so the same port of like hosts stands in for that.
type UsualSpeeds map[railKey]railSpeeds

// railKey keeps other models of host or card apart, which may have other speeds in the same slot.
type railKey struct {
	slot        topology.PortID
	network     topology.Network
	capableLink topology.Speed
	cores       int
	hasGPUs     bool
}

// railSpeeds has an entry for each host, in order of speed.
type railSpeeds struct{ links, rates []topology.Speed }

func keyOf(node *topology.Node, port topology.PortRef) railKey {
	return railKey{SlotOf(port.ID()), port.Fabric.Network, port.Card.CapableLink, len(node.Cores), len(node.GPUs) > 0}
}

// UsualSpeedsOf surveys hosts.
func UsualSpeedsOf(hosts []topology.Host) UsualSpeeds {
	counts := map[*topology.Node]int{}
	for _, host := range hosts {
		counts[host.Topology]++
	}
	onLikeHosts := UsualSpeeds{}
	for node, count := range counts {
		for _, port := range InUse(node) {
			// A card whose source does not say what it is capable of is compared with all.
			own, anyCard := keyOf(node, port), keyOf(node, port)
			anyCard.capableLink = 0
			for _, key := range slices.Compact([]railKey{own, anyCard}) {
				onLikeHosts[key] = railSpeeds{
					append(onLikeHosts[key].links, slices.Repeat([]topology.Speed{port.Card.Link}, count)...),
					append(onLikeHosts[key].rates, slices.Repeat([]topology.Speed{port.Rate}, count)...),
				}
			}
		}
	}
	for _, speeds := range onLikeHosts {
		slices.Sort(speeds.links)
		slices.Sort(speeds.rates)
	}
	return onLikeHosts
}

// usual is the highest speed that at least half of the hosts reach, so that a few newer ones do not make the rest look slow.
func usual(speeds []topology.Speed) topology.Speed { return speeds[len(speeds)/2] }

// SlowPCIe says how the PCIe link of a port in use falls short, as in "runs at 32 Gb/s, but ...", or returns "".
func (p UsualSpeeds) SlowPCIe(node *topology.Node, port topology.PortRef) string {
	switch card, elsewhere := port.Card, usual(p[keyOf(node, port)].links); {
	case slower(card.Link, card.CapableLink):
		return fmt.Sprintf("runs at %s, but the card is capable of %s", card.Link, card.CapableLink)
	case !card.CapableLink.Known() && slower(card.Link, elsewhere):
		return fmt.Sprintf("runs at %s, where other hosts have %s", card.Link, elsewhere)
	}
	return ""
}

// SlowRate is SlowPCIe for the port's own link.
func (p UsualSpeeds) SlowRate(node *topology.Node, port topology.PortRef) string {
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
	onLikeHosts, slowOf := UsualSpeedsOf(hosts), map[*topology.Node][]topology.LinkProblem{}
	for i := range hosts {
		host := &hosts[i]
		slow, judged := slowOf[host.Topology]
		if !judged {
			slow = onLikeHosts.slowLinks(host.Topology)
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
func (p UsualSpeeds) slowLinks(node *topology.Node) (slow []topology.LinkProblem) {
	isOdd := func(speed topology.Speed, all []topology.Speed) bool {
		return len(all) == 1 || slower(speed, usual(all))
	}
	for _, port := range Physical(node) {
		onLikeHosts := p[keyOf(node, port)]
		if how := p.SlowRate(node, port); how != "" && isOdd(port.Rate, onLikeHosts.rates) {
			slow = append(slow, topology.LinkProblem{Port: port.ID(), Kind: topology.LinkSlow, Detail: how})
		} else if how := p.SlowPCIe(node, port); how != "" && isOdd(port.Card.Link, onLikeHosts.links) {
			slow = append(slow, topology.LinkProblem{Port: port.ID(), Kind: topology.LinkSlow, Detail: behindPCIe + how})
		}
	}
	return slow
}

const behindPCIe = "is on a PCIe link that "
