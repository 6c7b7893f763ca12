package cabling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func (r *Report) reportSlow(host, from, to string, slow, usual *ibdiag.Cable) {
	r.Findings = append(r.Findings, Finding{
		SlowLink, host, fmt.Sprintf("The link from %s to %s runs at %s, where like links run at %s.", from, to, slow.Link, usual.Link),
		"Reseat or replace the cable; 'ibportstate' shows whether a port is held to that speed.",
	})
}

// usualOf returns a cable of the commonest rate, the faster of two that tie, and how many have that rate.
func usualOf(cables []*ibdiag.Cable) (usual *ibdiag.Cable, count int) {
	like := slices.MaxFunc(lists.LargestFirst(cables, func(c *ibdiag.Cable) topology.Speed { return c.Rate }), func(a, b []*ibdiag.Cable) int {
		return cmp.Or(len(a)-len(b), cmp.Compare(a[0].Rate, b[0].Rate))
	})
	return like[0], len(like)
}

// fellBack reports whether a link is at the width or speed that is left when training fails.
func fellBack(c *ibdiag.Cable) bool {
	return strings.HasPrefix(c.Link, "1x") || strings.HasSuffix(c.Link, "SDR")
}

// findSlowPorts allows for a fabric that mixes generations. A port is held against the same rail of its
// own family on its leaf, and on other leaves too if its host has a faster port. One that fell back is held against any.
func (r *Report) findSlowPorts(ports []*Port, byLeaf map[ibdiag.GUID][]*Port) {
	type likeness struct {
		fabric              *Fabric
		family, rail, model string
	}
	likenessOf := func(p *Port) likeness { return likeness{p.fabric, p.host.family(), p.rail, p.Ends[0].Model} }
	for _, onLeaf := range byLeaf {
		r.compareRates(onLeaf, func(p *Port) bool { return fellBack(p.Cable) })
		for _, like := range lists.GroupBy(onLeaf, likenessOf).All() {
			r.compareRates(like, func(*Port) bool { return true })
		}
	}
	for _, like := range lists.GroupBy(ports, likenessOf).All() {
		r.compareRates(like, func(p *Port) bool {
			return p.host != nil && slices.ContainsFunc(p.host.Ports, func(q *Port) bool { return q.fabric == p.fabric && q.Rate > p.Rate })
		})
	}
}

// compareRates reports those of the suspect ports that are slower than two thirds of the ports are.
func (r *Report) compareRates(ports []*Port, suspect func(*Port) bool) {
	usual, count := usualOf(lists.Map(ports, func(p *Port) *ibdiag.Cable { return p.Cable }))
	for _, port := range ports {
		if 3*count >= 2*len(ports) && port.Rate.Known() && port.Rate < usual.Rate && port.Fault == "" && suspect(port) {
			port.Fault = SlowLink
			r.reportSlow(cmp.Or(port.host, &Host{}).Name, port.Name, socket(port.Leaf()), port.Cable, usual)
		}
	}
}

// findSlowTrunks reports a cable between switches that is slower than is usual on both of them,
// so that the uplinks of an older leaf are not.
func (r *Report) findSlowTrunks(trunks []*ibdiag.Cable) {
	cablesOf, usualOn := map[ibdiag.GUID][]*ibdiag.Cable{}, map[ibdiag.GUID]*ibdiag.Cable{}
	for _, cable := range trunks {
		for _, end := range cable.Ends {
			cablesOf[end.GUID] = append(cablesOf[end.GUID], cable)
		}
	}
	for guid, cables := range cablesOf {
		usualOn[guid], _ = usualOf(cables)
	}
	for _, cable := range trunks {
		a, b := cable.Ends[0], cable.Ends[1]
		if a.GUID > b.GUID {
			a, b = b, a
		}
		slower, faster := usualOn[a.GUID], usualOn[b.GUID]
		if slower.Rate > faster.Rate {
			slower, faster = faster, slower
		}
		// With one uplink, a leaf may just be older, unless the link has lost lanes or fell back.
		if lone := len(cablesOf[a.GUID]) == 1 || len(cablesOf[b.GUID]) == 1; fellBack(cable) || lone && laneSpeed(cable) == laneSpeed(faster) {
			slower = faster
		}
		if cable.Rate.Known() && cable.Rate < slower.Rate {
			r.reportSlow("", socket(a), socket(b), cable, slower)
		}
	}
}

func laneSpeed(c *ibdiag.Cable) string { return strings.TrimLeft(c.Link, "0123456789") }
