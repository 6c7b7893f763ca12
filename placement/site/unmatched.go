package site

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Unmatched lists, like "mlx5_9 at site.toml:3", each port that a rule names and none of its hosts has.
// If the hosts are the whole cluster it also lists, like "the hosts at site.toml:3", each rule that is for none of them.
func (s *Site) Unmatched(hosts []topology.Host, wholeCluster bool) (unmatched []string) {
	if s == nil || len(hosts) == 0 {
		return nil
	}
	// nodes holds the topologies of each rule's hosts.
	nodes := make([]map[*topology.Node]bool, len(s.rules))
	for _, host := range hosts {
		for _, i := range s.rulesFor(host.Name) {
			if nodes[i] == nil {
				nodes[i] = map[*topology.Node]bool{}
			}
			nodes[i][host.Topology] = true
		}
	}
	for i, r := range s.rules {
		if nodes[i] == nil {
			if wholeCluster {
				unmatched = append(unmatched, "the hosts at "+r.label)
			}
			continue
		}
		missing := slices.Clone(r.ports)
		for node := range nodes[i] {
			missing = slices.DeleteFunc(missing, func(s selector) bool { return slices.ContainsFunc(node.Ports(), s.matches) })
		}
		for _, selector := range missing {
			unmatched = append(unmatched, string(selector)+" at "+r.label)
		}
	}
	return unmatched
}
