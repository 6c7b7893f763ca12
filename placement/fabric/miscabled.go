package fabric

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Miscabled is a port that is on another subnet than the port in the same slot of like hosts.
// Where as many hosts are cabled the one way as the other, both sides are listed.
type Miscabled struct {
	Port
	Hosts []string
	// On is the port's subnet, and Usual that of the like hosts' port.
	On, Usual topology.Fabric
}

// Detail says what is wrong, without naming the hosts.
func (m Miscabled) Detail() string {
	return fmt.Sprintf("%s is on %s, where like hosts have %s", m.Node.Ports()[m.Index].Name(), m.On, m.Usual)
}

func (m Miscabled) String() string { return "on " + hostlist.Compress(m.Hosts) + ", " + m.Detail() }

// cabling is like hosts whose ports are on the same subnets.
type cabling struct {
	// subnets is nil for a port that is dead, or too slow to be a rail.
	subnets []*subnet
	members []*surveyedHosts
	hosts   int
}

// findMiscabled compares the hosts that have ports in the same slots. It takes the site
// file's name from each port that it lists, so that the port goes by what it is cabled to.
func (m *Map) findMiscabled() {
	if len(m.hosts) < 2 {
		return
	}
	var builds lists.Groups[string, *surveyedHosts]
	for _, h := range m.hosts {
		var slots []byte
		for _, port := range h.ports {
			slots = append(append(slots, port.PCI...), byte(port.Number))
		}
		builds.Add(string(slots), h)
	}
	for _, like := range builds.All() {
		m.compareCablings(cablingsOf(like))
	}
}

// cablingsOf returns the ways in which like hosts are cabled, the commonest first.
func cablingsOf(like []*surveyedHosts) []*cabling {
	var cablings []*cabling
	byKey := map[string]*cabling{}
	for _, h := range like {
		subnets, key := make([]*subnet, len(h.ports)), []byte(nil)
		fastest := topology.UnknownSpeed
		for _, port := range h.ports {
			fastest = max(fastest, port.Rate)
		}
		for p, port := range h.ports {
			if !port.Rate.FarSlowerThan(fastest) {
				subnets[p] = port.subnet
			}
			key = fmt.Appendf(key, "%p,", subnets[p])
		}
		c := byKey[string(key)]
		if c == nil {
			c = &cabling{subnets: subnets}
			byKey[string(key)], cablings = c, append(cablings, c)
		}
		c.members, c.hosts = append(c.members, h), c.hosts+h.count()
	}
	slices.SortStableFunc(cablings, func(a, b *cabling) int { return b.hosts - a.hosts })
	return cablings
}

// compareCablings holds each cabling against the commoner one with which it has most subnets in common.
func (m *Map) compareCablings(cablings []*cabling) {
	type mismatch struct{ odd, usual *cabling }
	var mismatches []mismatch
	usualOn := map[*subnet]*cabling{}
	for _, c := range cablings {
		usual := c.closest(usualOn)
		switch {
		case usual == nil || c.underOtherLeaves(usual):
			usual = c
		case len(c.differsFrom(usual)) > 0:
			mismatches = append(mismatches, mismatch{c, usual})
			continue
		default:
			usual.absorb(c)
		}
		for _, s := range usual.subnets {
			if s != nil && usualOn[s] == nil {
				usualOn[s] = usual
			}
		}
	}
	listed := map[Port]bool{}
	for _, pair := range mismatches {
		m.listMiscabled(pair.odd, pair.usual, listed)
		if pair.odd.hosts >= pair.usual.hosts {
			m.listMiscabled(pair.usual, pair.odd, listed)
		}
	}
}

func (c *cabling) closest(usualOn map[*subnet]*cabling) (best *cabling) {
	shared := map[*cabling]int{}
	for _, s := range c.subnets {
		if usual := usualOn[s]; usual != nil {
			if shared[usual]++; shared[usual] > shared[best] {
				best = usual
			}
		}
	}
	return best
}

// differsFrom returns the ports that are live in both cablings, and on different subnets.
func (c *cabling) differsFrom(other *cabling) (ports []int) {
	for p, s := range c.subnets {
		if knownToDiffer(s, other.subnets[p]) {
			ports = append(ports, p)
		}
	}
	return ports
}

// underOtherLeaves reports whether most ports are on subnets of their own, as where each leaf switch has its own.
func (c *cabling) underOtherLeaves(other *cabling) bool {
	differing, live := c.differsFrom(other), len(lists.Where(c.subnets, func(s *subnet) bool { return s != nil }))
	return 2*len(differing) > live && !slices.ContainsFunc(differing, func(p int) bool { return slices.Contains(other.subnets, c.subnets[p]) })
}

// absorb takes in a cabling that differs only in which ports are live.
func (c *cabling) absorb(other *cabling) {
	c.members, c.hosts = append(c.members, other.members...), c.hosts+other.hosts
	for p, s := range other.subnets {
		if c.subnets[p] == nil {
			c.subnets[p] = s
		}
	}
}

func (m *Map) listMiscabled(odd, usual *cabling, listed map[Port]bool) {
	for _, h := range odd.members {
		for _, p := range odd.differsFrom(usual) {
			port, at := &h.ports[p], Port{h.Node, p}
			port.name = ""
			if port.subnet != nil && port.InService() && !listed[at] {
				listed[at] = true
				m.Miscabled = append(m.Miscabled, Miscabled{Port: at, Hosts: h.Names, On: port.subnet.signs, Usual: usual.subnets[p].signs})
			}
		}
	}
}
