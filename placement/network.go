package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// An Ethernet port may not be set up for RDMA at all, so it must be this many times as fast as InfiniBand
// or Omni-Path to be chosen. Where only PCIe speeds are known it needs more, as a wide slot often holds a slow port.
const (
	ethernetMargin        = 1.5
	unratedEthernetMargin = 4.02
)

// sharedFabric is a fabric on which every host of the job has a usable port.
// Its speeds are those of the host that has least of it.
type sharedFabric struct {
	topology.Fabric
	bandwidth, fastestPort float64
	// rated is set when the rates of all its ports are known.
	rated bool
	// withDrained is its bandwidth counting the drained ports too. withDown also counts the down ports that may be on it.
	withDrained, withDown float64
}

// survey tells each port of the groups its fabric.
func survey(hostGroups []*hostGroup) *fabric.Map {
	var names lists.Groups[*topology.Node, string]
	for _, hg := range hostGroups {
		names.Add(hg.node, hg.hosts...)
	}
	fabrics := fabric.SurveyNodes(names.All())
	for _, hg := range hostGroups {
		hg.fabrics = lists.Map(fabrics.Of(hg.node), func(port *fabric.Port) topology.Fabric { return port.On })
	}
	return fabrics
}

// portsOn returns the usable ports on those fabrics.
func (hg *hostGroup) portsOn(fabrics ...sharedFabric) []int {
	return slices.DeleteFunc(hg.usable(), func(p int) bool {
		return !slices.ContainsFunc(fabrics, func(f sharedFabric) bool { return f.Fabric == hg.fabrics[p] })
	})
}

// sharedFabrics returns the fabrics that all the groups are on, the fastest first.
// Ties go by name, so that hosts which plan alone agree however they are cabled.
func sharedFabrics(hostGroups []*hostGroup) []sharedFabric {
	var shared []sharedFabric
	for _, p := range hostGroups[0].usable() {
		most := math.Inf(1)
		if f := (sharedFabric{hostGroups[0].fabrics[p], most, most, true, most, most}); f.Network != "" && !slices.Contains(shared, f) {
			shared = append(shared, f)
		}
	}
	for _, hg := range hostGroups {
		for i := range shared {
			shared[i].measureOn(hg)
		}
	}
	shared = slices.DeleteFunc(shared, func(f sharedFabric) bool { return f.bandwidth == 0 })
	slices.SortFunc(shared, func(a, b sharedFabric) int {
		if assign.Exceeds(a.bandwidth, b.bandwidth) || assign.Exceeds(b.bandwidth, a.bandwidth) {
			return cmp.Compare(b.bandwidth, a.bandwidth)
		}
		return cmp.Compare(a.String(), b.String())
	})
	return shared
}

func (f *sharedFabric) measureOn(hg *hostGroup) {
	var wired, down []int
	for p, port := range hg.ports {
		switch {
		case hg.fabrics[p] == f.Fabric && (hg.unusable[p] == "" || hg.unusable[p] == CauseDrained):
			wired = append(wired, p)
		case hg.unusable[p] == CauseDown && port.Fabric.Network == f.Network && port.Unfit == "":
			down = append(down, p)
		}
	}
	fast := hg.speeds.withoutFarSlower(hg.portsOn(*f))
	fastest, undrained := hg.speeds.fastestOf(fast), hg.speeds.bandwidth(hg.speeds.withoutFarSlower(wired))
	f.bandwidth, f.fastestPort = min(f.bandwidth, hg.speeds.bandwidth(fast)), min(f.fastestPort, fastest)
	f.withDrained, f.withDown = min(f.withDrained, undrained), min(f.withDown, undrained+float64(len(down))*fastest)
	f.rated = f.rated && !slices.ContainsFunc(fast, func(p int) bool { return !hg.ports[p].Rate.Known() })
}

// mainFabrics returns those of one network's fabrics that are there for jobs. A fabric of far slower
// ports is not. Nor is one of at most half the best's bandwidth, as for storage, unless the job names its ports.
func (j *jobPlanner) mainFabrics(fabrics []sharedFabric) []sharedFabric {
	fastest := slices.MaxFunc(fabrics, func(a, b sharedFabric) int { return cmp.Compare(a.fastestPort, b.fastestPort) }).fastestPort
	fabrics = lists.Where(fabrics, func(f sharedFabric) bool { return !farSlower(f.fastestPort, fastest) })
	return lists.Where(fabrics, func(f sharedFabric) bool {
		size := f.withDrained
		if j.hostsChooseAlone {
			// This may be a plane that has lost ports, and the only one that another host has.
			size = f.withDown
		}
		return assign.Exceeds(2*size, fabrics[0].withDrained) || len(j.Options.Include) > 0
	})
}

// chooseNetwork returns the main fabrics of the best network, or none if no fabric is shared.
func (j *jobPlanner) chooseNetwork(shared []sharedFabric) (best []sharedFabric) {
	for _, network := range topology.Networks() {
		if fabrics := lists.Where(shared, func(f sharedFabric) bool { return f.Network == network }); len(fabrics) > 0 {
			if fabrics = j.mainFabrics(fabrics); best == nil || j.beats(fabrics, best) {
				best = fabrics
			}
		}
	}
	return best
}

// beats compares one network's fabrics with those of a network that is preferred on a tie.
func (j *jobPlanner) beats(fabrics, preferred []sharedFabric) bool {
	a, b, margin := fabrics[0], preferred[0], 1.0
	rated := a.rated && b.rated
	switch {
	case rated && (farSlower(a.fastestPort, b.fastestPort) || farSlower(b.fastestPort, a.fastestPort)):
		return a.fastestPort > b.fastestPort
	case !a.Network.IsEthernet() || b.Network.IsEthernet():
	case rated, j.servesGPUs(fabrics) && !j.servesGPUs(preferred):
		margin = ethernetMargin
	case slices.ContainsFunc(j.hostGroups, func(hg *hostGroup) bool { return !hg.speeds.known }):
		return false
	default:
		margin = unratedEthernetMargin
	}
	return assign.Exceeds(j.bandwidth(fabrics), margin*j.bandwidth(preferred))
}

// servesGPUs reports whether every GPU shares a PCIe switch with a port of the fabrics. Such cards
// were put there for the GPUs' traffic, so they are no slow ports in wide slots.
func (j *jobPlanner) servesGPUs(fabrics []sharedFabric) bool {
	const hostBridgeAndRootPort = 2
	for _, hg := range j.hostGroups {
		ports := hg.portsOn(fabrics...)
		lacksPort := func(gpu topology.GPU) bool {
			return !slices.ContainsFunc(ports, func(p int) bool {
				return gpu.SharedBridges(hg.ports[p].Card.Attachment) >= hostBridgeAndRootPort
			})
		}
		if len(hg.node.GPUs) == 0 || slices.ContainsFunc(hg.node.GPUs, lacksPort) {
			return false
		}
	}
	return true
}

// bandwidth returns what the fabrics carry together on the host that has least.
func (j *jobPlanner) bandwidth(fabrics []sharedFabric) float64 {
	least := math.Inf(1)
	for _, hg := range j.hostGroups {
		least = min(least, hg.speeds.bandwidth(hg.speeds.withoutFarSlower(hg.portsOn(fabrics...))))
	}
	return least
}
