package fabric

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// subnet is ports that the hardware gives no reason to keep apart.
type subnet struct {
	// signs is what the most of its ports show.
	signs topology.Fabric
	// ports counts its ports on all hosts, and portsOnRail those of each rail.
	ports       int
	portsOnRail map[int]int
	// shownTo holds the signs that it shows to each group of hosts.
	shownTo map[*surveyedHosts]topology.Fabric
}

// sighting is ports that show the same signs, and so go to one subnet.
type sighting struct {
	signs       topology.Fabric
	members     []*surveyedPort
	ports       int
	portsOnRail map[int]int
	// shownTo holds the hosts that see these signs, on any rail.
	shownTo map[*surveyedHosts]bool
}

// identifies reports whether the signs tell a subnet from all others. hwloc's never do.
func identifies(signs topology.Fabric) bool { return signs.ManagerLID != 0 || signs.IPSubnet.IsValid() }

// findSubnets sorts the live ports into subnets. Hosts may see one subnet differently: an export names
// no subnet manager, and a manager may have moved. So signs that nothing sets apart are one subnet.
func (m *Map) findSubnets() {
	var subnets []*subnet
	for _, seen := range m.sightings() {
		var best *subnet
		// An IP subnet can join no other, and there may be thousands of them.
		if !seen.signs.IPSubnet.IsValid() {
			for _, candidate := range subnets {
				if candidate.admits(seen) && (best == nil || candidate.sharedRails(seen) > best.sharedRails(seen)) {
					best = candidate
				}
			}
		}
		if best == nil {
			best = &subnet{signs: seen.signs, portsOnRail: map[int]int{}, shownTo: map[*surveyedHosts]topology.Fabric{}}
			subnets = append(subnets, best)
		}
		best.add(seen)
		for _, port := range seen.members {
			port.subnet = best
		}
	}
}

// sightings groups the live ports by their signs, and by rail too where those identify no subnet.
// The identified come first, and among them the commonest.
func (m *Map) sightings() []*sighting {
	type key struct {
		signs topology.Fabric
		rail  int
	}
	var identified, others []*sighting
	byKey, shownTo := map[key]*sighting{}, map[topology.Fabric]map[*surveyedHosts]bool{}
	for _, h := range m.hosts {
		for p := range h.ports {
			port := &h.ports[p]
			if !port.Alive() || h.Node.WhyUnfit(port.PortRef) != "" || port.signs.SameLIDAs&(1<<port.rail) != 0 {
				continue
			}
			k, list := key{port.signs, port.rail}, &others
			if identifies(port.signs) {
				k.rail, list = 0, &identified
			}
			seen := byKey[k]
			if seen == nil {
				if shownTo[port.signs] == nil {
					shownTo[port.signs] = map[*surveyedHosts]bool{}
				}
				seen = &sighting{signs: port.signs, portsOnRail: map[int]int{}, shownTo: shownTo[port.signs]}
				byKey[k], *list = seen, append(*list, seen)
			}
			seen.members, seen.shownTo[h] = append(seen.members, port), true
			seen.ports += h.count()
			seen.portsOnRail[port.rail] += h.count()
		}
	}
	slices.SortStableFunc(identified, func(a, b *sighting) int { return b.ports - a.ports })
	return append(identified, others...)
}

func (s *subnet) admits(seen *sighting) bool {
	a, b := s.signs, seen.signs
	if a.Network != b.Network || a.SameLIDAs != b.SameLIDAs || knownToDiffer(a.SubnetPrefix, b.SubnetPrefix) {
		return false
	}
	// One host reads all its ports at one time and in one way, so any difference there is real.
	for h := range seen.shownTo {
		if shown, has := s.shownTo[h]; has && (knownToDiffer(shown.ManagerLID, b.ManagerLID) || shown.IPSubnet != b.IPSubnet) {
			return false
		}
	}
	return true
}

func (s *subnet) sharedRails(seen *sighting) (ports int) {
	for rail, count := range seen.portsOnRail {
		ports += min(count, s.portsOnRail[rail])
	}
	return ports
}

func (s *subnet) add(seen *sighting) {
	s.signs.SubnetPrefix = cmp.Or(s.signs.SubnetPrefix, seen.signs.SubnetPrefix)
	s.ports += seen.ports
	for rail, count := range seen.portsOnRail {
		s.portsOnRail[rail] += count
	}
	for h := range seen.shownTo {
		if _, has := s.shownTo[h]; !has {
			s.shownTo[h] = seen.signs
		}
	}
}
