package fabric

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// railSet has a bit for each rail.
type railSet = uint64

func eachRail(rails railSet) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rails != 0 && yield(bits.TrailingZeros64(rails)) {
			rails &= rails - 1
		}
	}
}

// splitRepeatedLIDs gives the rails of one plane the same SameLIDAs on all hosts, and other planes' another.
// A rail that repeats its own LIDs keeps its own bit.
func (m *Map) splitRepeatedLIDs(ports []*Port) {
	clashesOn := map[topology.Network]*[topology.MaxMarkedRails]railSet{}
	liveOn := map[topology.Network]railSet{}
	for _, port := range ports {
		network := port.signs.Network
		if port.Alive() && port.Unfit == "" {
			liveOn[network] |= 1 << port.rail
		}
		if clashes := m.clashesOf(port); clashes != 0 && port.rail < topology.MaxMarkedRails {
			if clashesOn[network] == nil {
				clashesOn[network] = new([topology.MaxMarkedRails]railSet)
			}
			clashesOn[network][port.rail] |= clashes
		}
	}
	planesOn := map[topology.Network][]railSet{}
	for network, clashes := range clashesOn {
		planesOn[network] = planesOf(clashes, liveOn[network])
	}
	for _, port := range ports {
		port.signs.SameLIDAs = 0
		planes, own := planesOn[port.signs.Network], railSet(1)<<port.rail
		if at := slices.IndexFunc(planes, func(plane railSet) bool { return plane&own != 0 }); at >= 0 {
			port.signs.SameLIDAs = ^planes[at] | clashesOn[port.signs.Network][port.rail]&own
			port.repeatsLIDs = port.signs.SameLIDAs&own != 0
		}
		// The fabric's answer holds for the very port, where LIDs speak only of its rail.
		if isAnswered(port.signs) {
			port.signs.SameLIDAs = 0
		}
	}
}

// clashesOf returns the rails that have shared a LID with a port's, less those that the site file already keeps apart from it.
func (m *Map) clashesOf(port *Port) railSet {
	rails := port.signs.SameLIDAs
	if rails == 0 {
		return 0
	}
	for _, other := range m.Of(port.Node) {
		if other.signs.Network == port.signs.Network && knownToDiffer(other.name, port.name) {
			rails &^= 1 << other.rail
		}
	}
	return rails
}

// planesOf sorts rails into planes, given the rails that each has shared a LID with.
//
// Rails that clash with the same rail are put together: with 0 and 2 both against 1, the planes are
// {0, 2} and {1}. With 0 against 1 and 2 against 3, nothing says which of them meet, so each stands
// alone. Rails without a clash join the largest plane if they are the majority, and else stand alone.
func planesOf(clashes *[topology.MaxMarkedRails]railSet, live railSet) []railSet {
	var planes []railSet
	var placed railSet
	for first := range eachRail(live) {
		linked := len(planes)
		for next := railSet(1) << first &^ placed; next != 0 && clashes[first]&^(1<<first) != 0; next &^= placed {
			rail := bits.TrailingZeros64(next)
			at := slices.IndexFunc(planes[linked:], func(plane railSet) bool { return plane&clashes[rail] == 0 })
			if at < 0 {
				at, planes = len(planes)-linked, append(planes, 0)
			}
			planes[linked+at] |= 1 << rail
			placed, next = placed|1<<rail, next|clashes[rail]
		}
	}
	free := live &^ placed
	if planes == nil {
		return []railSet{free}
	}
	if bits.OnesCount64(free) > bits.OnesCount64(placed) {
		largest := slices.MaxFunc(planes, func(a, b railSet) int { return bits.OnesCount64(a) - bits.OnesCount64(b) })
		planes[slices.Index(planes, largest)] |= free
		return planes
	}
	for rail := range eachRail(free) {
		planes = append(planes, 1<<rail)
	}
	return planes
}
