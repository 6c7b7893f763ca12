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
	// shownTo holds the signs that it shows to the hosts of each topology.
	shownTo map[*topology.Node]topology.Fabric
}

// sighting is ports that show the same signs, and so go to one subnet.
type sighting struct {
	// subnet is what the ports would be alone, except that shownTo has all the hosts that see these signs on any rail.
	subnet
	members     []*Port
	repeatsLIDs bool
}

// identifies reports whether the signs tell a subnet from all others. hwloc's never do. Two planes may have their
// managers at one LID, so where the fabric has answered for other ports, a port with only a LID goes by its rail.
func identifies(signs topology.Fabric, othersAnswered bool) bool {
	return isAnswered(signs) || signs.IPSubnet.IsValid() || signs.ManagerLID != 0 && !othersAnswered
}

// findSubnets sorts the live ports into subnets. Hosts may see one subnet differently: an export names
// no subnet manager, and a manager may have moved. So signs that nothing sets apart are one subnet.
func findSubnets(ports []*Port) {
	var subnets []*subnet
	for _, seen := range sightings(ports) {
		var best *subnet
		// An IP subnet can join no other, and there may be thousands of them.
		if !seen.signs.IPSubnet.IsValid() {
			for _, candidate := range subnets {
				if candidate.admits(seen) && (best == nil || slices.Compare(candidate.likeness(seen), best.likeness(seen)) > 0) {
					best = candidate
				}
			}
		}
		if best == nil {
			best = &subnet{signs: seen.signs, portsOnRail: map[int]int{}, shownTo: map[*topology.Node]topology.Fabric{}}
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
func sightings(ports []*Port) []*sighting {
	type key struct {
		signs topology.Fabric
		rail  int
	}
	var identified, others []*sighting
	byKey, shownTo := map[key]*sighting{}, map[topology.Fabric]map[*topology.Node]topology.Fabric{}
	answered := slices.ContainsFunc(ports, func(port *Port) bool { return isAnswered(port.signs) })
	for _, port := range ports {
		if !port.Alive() || port.Node.WhyUnfit(port.PortRef) != "" || port.repeatsLIDs && !isAnswered(port.signs) {
			continue
		}
		k, list := key{port.signs, port.rail}, &others
		if identifies(port.signs, answered) {
			k.rail, list = 0, &identified
		}
		seen := byKey[k]
		if seen == nil {
			if shownTo[port.signs] == nil {
				shownTo[port.signs] = map[*topology.Node]topology.Fabric{}
			}
			seen = &sighting{subnet: subnet{signs: port.signs, portsOnRail: map[int]int{}, shownTo: shownTo[port.signs]}}
			byKey[k], *list = seen, append(*list, seen)
		}
		seen.members, seen.shownTo[port.Node] = append(seen.members, port), port.signs
		seen.repeatsLIDs = seen.repeatsLIDs || port.repeatsLIDs
		seen.ports += port.hostCount()
		seen.portsOnRail[port.rail] += port.hostCount()
	}
	slices.SortStableFunc(identified, func(a, b *sighting) int { return b.ports - a.ports })
	return append(identified, others...)
}

func (s *subnet) admits(seen *sighting) bool {
	a, b := s.signs, seen.signs
	switch {
	case a.Network != b.Network || knownToDiffer(a.SubnetPrefix, b.SubnetPrefix) || knownToDiffer(a.Dump, b.Dump) || !SharePartition(a, b):
		return false
	case sameAnswer(a, b):
		return true
	case knownToDiffer(a.SameLIDAs, b.SameLIDAs) || seen.repeatsLIDs && knownToDiffer(a.ManagerGUID, b.ManagerGUID):
		return false
	}
	// One host reads all its ports at one time and in one way, so any difference there is real.
	for node := range seen.shownTo {
		if shown, has := s.shownTo[node]; has && (knownToDiffer(shown.ManagerGUID, b.ManagerGUID) || knownToDiffer(shown.ManagerLID, b.ManagerLID) || shown.IPSubnet != b.IPSubnet) {
			return false
		}
	}
	return true
}

// likeness ranks the subnets that admit a sighting: by the fabric's answer, the manager's LID, and the ports on the same rails.
func (s *subnet) likeness(seen *sighting) []int {
	var answer, manager, ports int
	if sameAnswer(s.signs, seen.signs) {
		answer = 1
	}
	if seen.signs.ManagerLID != 0 && seen.signs.ManagerLID == s.signs.ManagerLID {
		manager = 1
	}
	for rail, count := range seen.portsOnRail {
		ports += min(count, s.portsOnRail[rail])
	}
	return []int{answer, manager, ports}
}

func (s *subnet) add(seen *sighting) {
	s.signs.SubnetPrefix = cmp.Or(s.signs.SubnetPrefix, seen.signs.SubnetPrefix)
	s.signs.SameLIDAs = cmp.Or(s.signs.SameLIDAs, seen.signs.SameLIDAs)
	s.signs.Partitions = commonPartitions(s.signs, seen.signs)
	s.ports += seen.ports
	for rail, count := range seen.portsOnRail {
		s.portsOnRail[rail] += count
	}
	for node := range seen.shownTo {
		if _, has := s.shownTo[node]; !has {
			s.shownTo[node] = seen.signs
		}
	}
}
