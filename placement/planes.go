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
	j.surveyed = func() *fabric.Map { return surveyed }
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
		onShared, onMain := hg.portsOn(shared...), hg.portsOn(main...)
		var fast []int
		for _, plane := range main {
			fast = append(fast, hg.speeds.withoutFarSlower(hg.portsOn(plane))...)
		}
		for _, p := range hg.usable() {
			switch {
			case slices.Contains(fast, p):
			case hg.ports[p].Fabric.Network != j.Network:
				hg.unusable[p] = CauseOtherNetwork
			case !slices.Contains(onShared, p):
				hg.unusable[p] = CauseOtherFabric
			case slices.Contains(onMain, p), farSlower(hg.speeds.ports[p].Speed, hg.speeds.fastestOf(onMain)):
				hg.unusable[p] = CauseSlow
			default:
				hg.unusable[p] = CauseSideFabric
			}
		}
	}
	planes := j.planesForRanks(main)
	for _, hg := range j.hostGroups {
		onPlanes := hg.portsOn(planes...)
		for _, p := range hg.usable() {
			if !slices.Contains(onPlanes, p) {
				hg.unusable[p] = CauseOtherPlane
			}
		}
		hg.planes = lists.Map(planes, func(plane sharedFabric) []int { return hg.portsOn(plane) })
		hg.measure(hg.usable())
	}
	j.Fabrics = lists.Map(planes, func(plane sharedFabric) topology.Fabric { return plane.Fabric })
	return nil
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
		alike := slices.ContainsFunc(j.hostGroups, func(hg *hostGroup) bool { return j.LookAlike(hg.node, hg.portsOn(next), hg.portsOn(planes...)) })
		if gains && !alike && len(more) <= cmp.Or(j.Options.PortsPerRank, j.LibraryLimit()) {
			planes = more
		}
	}
	return planes
}

// LibraryLimit returns how many ports one rank can really drive.
func (p *Plan) LibraryLimit() int {
	switch p.Network {
	case topology.OmniPath, topology.EFA, topology.USNIC:
		// Their libraries open one device for a process.
		return 1
	default:
		return cmp.Or(p.Options.MaxPortsPerRank, mostPortsPerRank)
	}
}
