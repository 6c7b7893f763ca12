package probe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// slowBelow is the part of the usual speed of like ports under which a port is slow.
const slowBelow = 0.8

// measureBandwidth has each port send and receive once. A slow flow may be
// either end's fault, so each such end then runs again with a port that is sound.
func (p *prober) measureBandwidth() error {
	var flows []flow
	for _, fabric := range p.fabrics {
		if len(p.hosts) > 1 {
			flows = append(flows, rings(fabric, func(p *port) int { return p.rail })...)
		} else {
			byPlace := func(a, b *port) int { return cmp.Compare(a.placeOnCard(), b.placeOnCard()) }
			flows = append(flows, rings(slices.SortedStableFunc(slices.Values(fabric), byPlace), (*port).root)...)
		}
	}
	rounds := 0
	for ; len(flows) > 0; rounds++ {
		var now []flow
		now, flows = sideBySide(flows)
		if err := p.time("each port's bandwidth", now); err != nil {
			return err
		}
	}
	for range 2 * max(rounds, 2) {
		if flows = p.secondOpinions(); flows == nil {
			break
		}
		if err := p.time("which end of a slow flow is at fault", flows); err != nil {
			return err
		}
	}
	return nil
}

func (p *port) placeOnCard() int {
	return slices.IndexFunc(p.Card.Ports, func(other topology.Port) bool { return other.Name() == p.Name() })
}

// links holds the PCIe links and shared cables that a round's flows take up.
type links map[link]bool

type link struct {
	host *host
	name string
}

// take reserves the flow's links, unless another flow has one of them.
func (taken links) take(f flow) bool {
	var needed []link
	for _, p := range f {
		// The cards below one PCIe switch share its link to the CPU, which starts at the second bridge.
		name := fmt.Sprint("card ", p.CardIndex)
		if len(p.Card.Bridges) >= 2 {
			name = strings.Join(p.Card.Bridges[:2], " ")
		}
		if needed = append(needed, link{p.host, name}); p.Cable != 0 {
			needed = append(needed, link{p.host, fmt.Sprint("cable ", p.Cable)})
		}
	}
	if slices.ContainsFunc(needed, func(l link) bool { return taken[l] }) {
		return false
	}
	for _, l := range needed {
		taken[l] = true
	}
	return true
}

// sideBySide splits off the first flows that can run at once without slowing each other.
func sideBySide(flows []flow) (now, later []flow) {
	taken := links{}
	for _, f := range flows {
		if taken.take(f) {
			now = append(now, f)
		} else {
			later = append(later, f)
		}
	}
	return now, later
}

// timedRound sends for 4 s, and counts the middle two. perftest's usual 128 messages of 64 KiB in flight are
// cut down on slow links, so that 100 arrive in a second and none waits for more than a quarter of one.
func (p *prober) timedRound(flows []flow, cpus func(flow, int) cpuset.Set) round {
	size, inFlight := 64<<10, 128
	if bytesPerSecond := int(p.fastest * 1e9 / 8); p.fastest.Known() {
		size = min(max(bytesPerSecond/100/4096*4096, 4096), size)
		inFlight = min(max(bytesPerSecond/4/size, 8), inFlight)
	}
	return round{flows: flows, options: fmt.Sprintf("-D 4 -f 1 -s %d -t %d", size, inFlight), counted: 2, cpus: cpus}
}

func nearCPUs(f flow, end int) cpuset.Set {
	return f[end].host.Topology.LocalCPUs(f[end].Card.Attachment)
}

// time runs flows from their cards' own CPUs, and notes what they say of their ports.
func (p *prober) time(purpose string, flows []flow) error {
	outcomes, err := p.run(purpose, p.timedRound(flows, nearCPUs))
	for _, f := range flows {
		if outcomes[f].apart {
			p.problems.Add("the packets were lost under load", f.String())
		}
		if !outcomes[f].arrived {
			continue
		}
		for end, own := range f {
			if p.timed[own] = append(p.timed[own], f); f[1-end].keepsUpWith(own) {
				own.best[end] = max(own.best[end], outcomes[f].speed)
			}
		}
	}
	speeds := map[like][]topology.Speed{}
	for _, own := range p.ports {
		for _, speed := range own.best {
			if speed.Known() {
				speeds[own.like] = append(speeds[own.like], speed)
			}
		}
	}
	// The median would be too low, as each slow port also slows the sound one at the other end of its flow.
	p.usual = map[like]topology.Speed{}
	for like, all := range speeds {
		p.usual[like] = quantile(all, 0.75)
	}
	return err
}

// keepsUpWith reports whether a flow between the two can show all that the other port carries.
func (p *port) keepsUpWith(other *port) bool { return p.like.rated >= 0.95*other.like.rated }

// sound reports whether a port is known to have the usual speed as that end of a flow.
func (r *Result) sound(p *port, end int) bool {
	return p.best[end].Known() && p.best[end] >= slowBelow*r.usual[p.like]
}

// inDoubt reports whether a port seems slow as that end of a flow, but has met no sound one.
func (r *Result) inDoubt(p *port, end int) bool {
	return !r.sound(p, end) && !slices.ContainsFunc(r.timed[p], func(f flow) bool {
		return f[end] == p && f[1-end].keepsUpWith(p) && r.sound(f[1-end], 1-end)
	})
}

// secondOpinions pairs each end that is in doubt with the next sound port, or if there is none with any that it has not met.
func (r *Result) secondOpinions() (flows []flow) {
	const mostLookedAt = 256
	taken := links{}
	for _, fabric := range r.fabrics {
		for i, p := range fabric {
			for end := range p.best {
				var untried []flow
				for step := 1; step < min(len(fabric), mostLookedAt) && p.broken == "" && r.inDoubt(p, end); step++ {
					other := fabric[(i+step)%len(fabric)]
					var f flow
					f[end], f[1-end] = p, other
					if (other.host != p.host || len(r.hosts) == 1) && other.broken == "" && other.keepsUpWith(p) && !slices.Contains(r.timed[p], f) {
						untried = append(untried, f)
					}
				}
				if sound := lists.Where(untried, func(f flow) bool { return r.sound(f[1-end], 1-end) }); len(sound) > 0 {
					untried = sound
				}
				if at := slices.IndexFunc(untried, taken.take); at >= 0 {
					flows = append(flows, untried[at])
				}
			}
		}
	}
	return flows
}

// speed is the lesser of what a port sends and receives.
func (p *port) speed() topology.Speed { return p.best[sender].Narrower(p.best[receiver]) }

func (r *Result) slow(p *port) bool {
	return p.speed().Known() && p.speed() < slowBelow*r.usual[p.like]
}

// mayBePeers reports whether a port's slowness may be its peer's: it met only slow ports, as on a plane of two hosts.
func (r *Result) mayBePeers(p *port) bool {
	proven := func(end int) bool { return p.best[end].Known() && !r.sound(p, end) && !r.inDoubt(p, end) }
	return r.slow(p) && !proven(sender) && !proven(receiver)
}
