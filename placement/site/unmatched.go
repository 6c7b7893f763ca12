package site

import (
	"iter"
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Unmatched lists, like "mlx5_9 at site.toml:3", each port that a rule names and none
// of its hosts has. A rule that is for none of these hosts is passed over.
func (s *Site) Unmatched(hosts iter.Seq2[string, *topology.Node]) []string {
	if s == nil {
		return nil
	}
	var unmatched []string
	for i := range s.rules {
		r := &s.rules[i]
		missing, seen := slices.Clone(r.ports), map[*topology.Node]bool{}
		for host, node := range hosts {
			if len(missing) == 0 {
				break
			}
			if seen[node] || !r.covers(host) {
				continue
			}
			seen[node] = true
			for _, port := range node.Ports() {
				missing = slices.DeleteFunc(missing, func(s selector) bool { return s.matches(port.Port) })
			}
		}
		if len(seen) == 0 {
			continue
		}
		for _, selector := range missing {
			unmatched = append(unmatched, selector.String()+" at "+r.label)
		}
	}
	return unmatched
}

// MatchesNothing is Unmatched for a whole cluster. It also lists, like "the hosts at site.toml:3", each rule that is for none of them.
func (s *Site) MatchesNothing(cluster []topology.Host) []string {
	if s == nil || len(cluster) == 0 {
		return nil
	}
	unmatched := s.Unmatched(func(yield func(string, *topology.Node) bool) {
		for _, host := range cluster {
			if !yield(host.Name, host.Topology) {
				return
			}
		}
	})
	for i := range s.rules {
		if !slices.ContainsFunc(cluster, func(host topology.Host) bool { return s.rules[i].covers(host.Name) }) {
			unmatched = append(unmatched, "the hosts at "+s.rules[i].label)
		}
	}
	return unmatched
}
