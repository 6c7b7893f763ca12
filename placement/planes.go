package placement

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// chooseFabrics picks the job's network and its fabric or planes, and takes all other ports out of play.
func (j *jobPlanner) chooseFabrics() error {
	surveyed := survey(j.hostGroups)
	shared := sharedFabrics(j.hostGroups)
	main := j.chooseNetwork(shared)
	if main == nil {
		if len(j.Hosts) <= 1 && !j.hostsChooseAlone {
			return nil
		}
		return noSharedFabric(j.hostGroups, surveyed)
	}
	j.Network, main = main[0].Network, j.besideGPUs(main)
	for _, hg := range j.hostGroups {
		isOff := func(fabrics []sharedFabric) func(int) bool { return isNotIn(hg.portsOn(fabrics...)) }
		hg.drop(CauseOtherNetwork, func(p int) bool { return hg.ports[p].Fabric.Network != j.Network })
		hg.drop(CauseOtherFabric, isOff(shared))
		fastest := hg.speeds.fastestOf(hg.portsOn(main...))
		hg.drop(CauseSlow, func(p int) bool { return isOff(main)(p) && farSlower(hg.speeds.ports[p].Speed, fastest) })
		hg.drop(CauseSideFabric, isOff(main))
		for _, plane := range main {
			ports := hg.portsOn(plane)
			fast := hg.speeds.withoutFarSlower(ports)
			hg.drop(CauseSlow, func(p int) bool { return slices.Contains(ports, p) && !slices.Contains(fast, p) })
		}
	}
	planes := j.planesForRanks(main)
	for _, hg := range j.hostGroups {
		hg.drop(CauseOtherPlane, isNotIn(hg.portsOn(planes...)))
		for _, plane := range planes {
			hg.planes = append(hg.planes, hg.portsOn(plane))
		}
		hg.measure(hg.usable())
	}
	for _, plane := range planes {
		j.Fabrics = append(j.Fabrics, plane.Fabric)
	}
	return nil
}

func isNotIn(ports []int) func(int) bool {
	return func(p int) bool { return !slices.Contains(ports, p) }
}

// besideGPUs leaves out, for a job with GPUs, the fabrics that have no GPU's nearest card.
func (j *jobPlanner) besideGPUs(fabrics []sharedFabric) []sharedFabric {
	if j.Options.GPUsPerRank == 0 || len(fabrics) == 1 || j.hostsChooseAlone {
		return fabrics
	}
	beside := map[topology.Fabric]bool{}
	for _, hg := range j.hostGroups {
		for _, p := range hg.nearestToGPUs(hg.node.ComputeGPUs(), hg.speeds.withoutFarSlower(hg.portsOn(fabrics...))) {
			beside[hg.fabrics[p]] = true
		}
	}
	return prefer(fabrics, func(f sharedFabric) bool { return beside[f.Fabric] })
}

// planesForRanks returns the planes on each of which every rank gets a port. A further
// plane must add bandwidth, and a library must be able to tell it from the others.
func (j *jobPlanner) planesForRanks(fabrics []sharedFabric) []sharedFabric {
	if j.hostsChooseAlone && j.Options.PortsPerRank == 0 {
		// Any of them may be the only one that another host has.
		return fabrics
	}
	planes := fabrics[:1:1]
	for _, next := range fabrics[1:] {
		more := append(slices.Clip(planes), next)
		gains := j.bandwidth(planes) < libraryFloor*j.bandwidth(more) || j.Options.PortsPerRank > 0
		if gains && len(more) <= cmp.Or(j.Options.PortsPerRank, j.libraryLimit()) && !j.lookAlike(next, planes) {
			planes = more
		}
	}
	return planes
}

// lookAlike reports whether, on some host, a library would take a plane for one of the others.
func (j *jobPlanner) lookAlike(plane sharedFabric, others []sharedFabric) bool {
	return slices.ContainsFunc(j.hostGroups, func(hg *hostGroup) bool { return hg.lookAlike(hg.portsOn(plane), hg.portsOn(others...)) })
}

func (hg *hostGroup) lookAlike(ports, others []int) bool {
	return slices.ContainsFunc(ports, func(p int) bool {
		return slices.ContainsFunc(others, func(q int) bool { return fabric.LookAlike(hg.ports[p].Fabric, hg.ports[q].Fabric) })
	})
}

// libraryLimit returns how many ports one rank can really drive.
func (p *Plan) libraryLimit() int {
	switch p.Network {
	case topology.OmniPath, topology.EFA, topology.USNIC:
		// Their libraries open one device for a process.
		return 1
	default:
		return cmp.Or(p.Options.MaxPortsPerRank, mostPortsPerRank)
	}
}

// ConnectedPorts returns the ports of each layout that reach the other hosts: the usable
// ones, and those of planes that the ranks are kept off but that NCCL can use by itself.
func (p *Plan) ConnectedPorts() [][]int {
	ports := make([][]int, len(p.Layouts))
	for i, layout := range p.Layouts {
		for port, cause := range layout.Unusable {
			if cause == "" || cause == CauseOtherPlane {
				ports[i] = append(ports[i], port)
			}
		}
	}
	return ports
}

// FabricMap returns what is known of which ports of the plan's hosts reach each other.
func (p *Plan) FabricMap() *fabric.Map {
	var names lists.Groups[*topology.Node, string]
	for _, placed := range p.Hosts {
		names.Add(p.Layouts[placed.Shape].Node, placed.Host)
	}
	var hosts []fabric.Hosts
	for node, like := range names.All() {
		hosts = append(hosts, fabric.Hosts{Node: node, Names: like})
	}
	return fabric.Survey(hosts)
}

// Assumes reports whether the plan takes some of its usable ports to reach each other without proof.
func (p *Plan) Assumes() bool {
	fabrics := p.FabricMap()
	for _, layout := range p.Layouts {
		for port, cause := range layout.Unusable {
			if cause == "" && !fabrics.Proven(fabric.Port{Node: layout.Node, Index: port}) {
				return true
			}
		}
	}
	return false
}
