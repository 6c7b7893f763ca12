package cabling

import (
	"fmt"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
)

// pattern says which rails of a build belong in which place. A place is a leaf, or a whole fabric.
type pattern[Place comparable] struct {
	placeOf func(*Port) Place
	// homes holds the rails that belong in each place. It is nil if the rails are not kept apart.
	homes map[Place]map[string]bool
}

// patternOf gives each place its commonest rails, as many as a host has cables to it.
//
// Cables that were plugged in at random have a commonest rail too. So a pattern counts only if four
// ports bear it out for each one against it. One swapped pair needs less: three hosts against one.
func patternOf[Place comparable](build *Build, placeOf func(*Port) Place) pattern[Place] {
	ports := slices.Concat(lists.Map(build.Hosts, func(h *Host) []*Port { return h.Ports })...)
	homes, agree, differ := map[Place]map[string]bool{}, 0, 0
	for place, there := range lists.GroupBy(ports, placeOf).All() {
		hosts := lists.GroupBy(there, hostOf).Len()
		cablesEach := int(math.Round(float64(len(there)) / float64(hosts)))
		rails := lists.LargestFirst(there, railOf)
		homes[place] = map[string]bool{}
		for _, rail := range rails {
			// Rails that tie all belong, and so does any that most of the hosts have here.
			if len(rail) >= len(rails[cablesEach-1]) || 2*len(rail) > hosts {
				homes[place][rail[0].rail] = true
			}
		}
		for i, rail := range rails {
			if i >= cablesEach && 2*len(rail) <= hosts {
				differ += len(rail)
			} else if len(homes[place]) < len(build.Rails) {
				agree += len(rail) - 1
			}
		}
	}
	if agree == 0 || agree < 4*(differ-1) {
		homes = nil
	}
	return pattern[Place]{placeOf, homes}
}

// fits reports whether p's rail belongs where q is plugged in.
func (t pattern[Place]) fits(p, q *Port) bool { return t.homes == nil || t.homes[t.placeOf(q)][p.rail] }

// strays returns a host's ports that are out of place, and not yet reported.
func (t pattern[Place]) strays(host *Host) []*Port {
	return lists.Where(host.Ports, func(p *Port) bool { return p.Fault == "" && !t.fits(p, p) })
}

// rings returns sets of one host's ports in which each belongs where the next is. Most are pairs.
// A stray that no exchange mends is left out: it may be in a spare port on purpose.
func (t pattern[Place]) rings(host *Host) (rings [][]*Port) {
	for rest := t.strays(host); len(rest) > 1; {
		ring := rest[:1:1]
		for len(ring) == 1 || !t.fits(ring[len(ring)-1], ring[0]) {
			next := lists.Where(rest, func(q *Port) bool { return !slices.Contains(ring, q) && t.fits(ring[len(ring)-1], q) })
			if len(next) == 0 {
				ring = ring[:1]
				break
			}
			ring = append(ring, next[max(0, slices.IndexFunc(next, func(q *Port) bool { return t.fits(q, ring[0]) }))])
		}
		if len(ring) > 1 {
			rings = append(rings, ring)
		}
		rest = lists.Where(rest, func(p *Port) bool { return !slices.Contains(ring, p) })
	}
	return rings
}

// pairsAcrossHosts returns strays of two hosts, each of which is where the other's neighbours have its rail.
func (t pattern[Place]) pairsAcrossHosts(build *Build) (pairs [][]*Port) {
	soundIn := map[Place]*Host{}
	for _, host := range build.Hosts {
		if len(host.Ports) == len(build.Rails) && !slices.ContainsFunc(host.Ports, func(p *Port) bool { return !t.fits(p, p) }) {
			for _, port := range host.Ports {
				soundIn[t.placeOf(port)] = host
			}
		}
	}
	type move struct{ from, to Place }
	waiting := map[move]*Port{}
	for _, host := range build.Hosts {
		// A port that is in its place leads to a sound neighbour, who shows where the strays belong.
		anchor := slices.IndexFunc(host.Ports, func(p *Port) bool { return t.fits(p, p) && soundIn[t.placeOf(p)] != nil })
		if anchor < 0 {
			continue
		}
		for _, port := range t.strays(host) {
			from, to := t.placeOf(port), t.placeOf(soundIn[t.placeOf(host.Ports[anchor])].On(port.rail))
			if other := waiting[move{to, from}]; other != nil {
				pairs = append(pairs, []*Port{other, port})
				delete(waiting, move{to, from})
			} else {
				waiting[move{from, to}] = port
			}
		}
	}
	return pairs
}

func (r *Report) findWrongCables(build *Build) {
	leaves, fabrics := patternOf(build, leafOf), patternOf(build, fabricOf)
	for _, host := range build.Hosts {
		r.reportSwaps(leaves.rings(host))
		r.reportSwaps(fabrics.rings(host))
		for _, port := range host.Ports {
			port.fabric.ByRail = port.fabric.ByRail || slices.ContainsFunc(host.Ports, func(q *Port) bool { return q.fabric == port.fabric && !leaves.fits(q, port) })
		}
	}
	r.reportSwaps(leaves.pairsAcrossHosts(build))
	r.findOtherFabrics(build, fabrics)
}

func (r *Report) reportSwaps(rings [][]*Port) {
	for _, ring := range rings {
		var are, moves []string
		hosts := map[string]bool{}
		for i, port := range ring {
			name := port.Name
			if ring[0].host != ring[1].host {
				name += " of " + port.host.Name
			}
			port.Fault, hosts[port.host.Name] = Miscabled, true
			are = append(are, name+" is on "+socket(port.Leaf()))
			moves = append(moves, name+" to "+socket(ring[(i+1)%len(ring)].Leaf()))
		}
		fix := "Move the cables of " + phrase.List(moves) + "."
		if len(ring) == 2 {
			fix = fmt.Sprintf("Swap the cables in %s and %s.", socket(ring[0].Leaf()), socket(ring[1].Leaf()))
		}
		for host := range hosts {
			r.Findings = append(r.Findings, Finding{Miscabled, host, phrase.List(are) + ": each is where like hosts have another's rail.", fix})
		}
	}
}

// findOtherFabrics reports the ports on a fabric that is for other rails, or that no like host is on.
func (r *Report) findOtherFabrics(build *Build, fabrics pattern[*Fabric]) {
	// A host that has lost a card may have renumbered the others.
	whole := lists.Where(build.Hosts, func(h *Host) bool { return len(h.Ports) == len(build.Rails) })
	for _, rail := range build.Rails {
		groups := lists.LargestFirst(whole, func(h *Host) *Fabric { return h.On(rail).fabric })
		usual := groups[0][0]
		for _, group := range groups[1:] {
			for _, host := range group {
				port := host.On(rail)
				// A host that shares no fabric with the others is of another cluster.
				alone := len(group) == 1 && len(groups[0]) > 2 && slices.ContainsFunc(host.Ports, func(p *Port) bool { return p.fabric == usual.On(p.rail).fabric })
				if port.Fault == "" && (alone || !fabrics.fits(port, port)) {
					port.Fault = OtherFabric
					r.Findings = append(r.Findings, Finding{
						OtherFabric, host.Name, fmt.Sprintf("%s is on %s, where like hosts have %s.", port.Name, port.fabric.Name, usual.On(rail).fabric.Name),
						fmt.Sprintf("Move the cable from %s to a leaf of %s.", socket(port.Leaf()), usual.On(rail).fabric.Name),
					})
				}
			}
		}
	}
}
