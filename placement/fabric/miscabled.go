package fabric

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Miscabling is a port on another subnet than the port in the same slot of like hosts.
// Where as many hosts are cabled the one way as the other, both sides have one.
type Miscabling struct{ On, Usual topology.Fabric }

// String names neither the port nor its hosts.
func (m Miscabling) String() string {
	return fmt.Sprintf("on %s, where like hosts have %s", m.On, m.Usual)
}

// cabling is like hosts whose ports are on the same subnets.
type cabling struct {
	// subnets is nil for a port that is dead, or too slow to be a rail.
	subnets []*subnet
	// members holds the ports of each of their topologies.
	members [][]*Port
	hosts   int
}

// findMiscabled compares the hosts that have ports in the same slots. It takes the site
// file's name from each port that it lists, so that the port goes by what it is cabled to.
func (m *Map) findMiscabled() {
	if len(m.Nodes) < 2 {
		return
	}
	var builds lists.Groups[string, []*Port]
	for _, ports := range m.Nodes {
		var slots []byte
		for _, port := range ports {
			slots = append(append(slots, port.PCI...), byte(port.Number))
		}
		builds.Add(string(slots), ports)
	}
	for _, like := range builds.All() {
		m.compareCablings(cablingsOf(like))
	}
}

// cablingsOf returns the ways in which like hosts are cabled, the commonest first.
func cablingsOf(like [][]*Port) []*cabling {
	var cablings []*cabling
	byKey := map[string]*cabling{}
	for _, ports := range like {
		subnets, key := make([]*subnet, len(ports)), []byte(nil)
		fastest := topology.UnknownSpeed
		for _, port := range ports {
			fastest = max(fastest, port.Rate)
		}
		for p, port := range ports {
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
		c.members, c.hosts = append(c.members, ports), c.hosts+ports[0].hostCount()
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
	for _, pair := range mismatches {
		m.listMiscabled(pair.odd, pair.usual)
		if pair.odd.hosts >= pair.usual.hosts {
			m.listMiscabled(pair.usual, pair.odd)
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

func (m *Map) listMiscabled(odd, usual *cabling) {
	for _, ports := range odd.members {
		for _, p := range odd.differsFrom(usual) {
			port := ports[p]
			port.name = ""
			if port.HasFabric() && port.InService() && port.Miscabling == nil {
				port.Miscabling, m.Miscabled = &Miscabling{port.subnet.signs, usual.subnets[p].signs}, append(m.Miscabled, port)
			}
		}
	}
}
