// Package site applies what an admin knows and the hardware does not say: which
// ports are not for jobs, which are connected, and where the firmware is wrong.
package site

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Site is a site file. It is safe for concurrent use, and nil is a site without rules.
type Site struct {
	rules []rule
	// byPrefix holds the positions of the rules under what their hosts' names begin with,
	// so that a site with a rule for each host does not try them all on every one.
	byPrefix map[string][]int

	mu sync.Mutex
	// applied holds recent results of Apply, at most maxApplied.
	applied map[application]*topology.Node
}

const maxApplied = 1024

// application is a node and the positions of the rules that change it.
type application struct {
	node  *topology.Node
	rules string
}

// rule is one [[rule]]. A field that it does not set is zero.
type rule struct {
	// label names the rule in explanations.
	label string
	// hosts and ports are nil where the rule is for all.
	hosts []hostlist.Pattern
	ports []selector

	exclude *bool
	fabric  string
	numa    []int
	rate    topology.Speed
	// remoteFactor is for the whole host.
	remoteFactor float64
}

// Apply returns the node as the site's rules for that host correct it; of two
// rules that set the same thing, the later wins. It never changes node. It
// returns node itself if no rule applies, and as a rule one shared value to hosts with
// the same node and rules. It fails if a rule names a NUMA node that the host lacks.
func (s *Site) Apply(host string, node *topology.Node) (*topology.Node, error) {
	if s == nil {
		return node, nil
	}
	var rules []*rule
	var positions []byte
	ports := node.Ports()
	for _, i := range s.rulesFor(host) {
		if r := &s.rules[i]; slices.ContainsFunc(ports, r.selects) {
			rules = append(rules, r)
			positions = binary.AppendUvarint(positions, uint64(i))
		}
	}
	if rules == nil {
		return node, nil
	}

	key := application{node: node, rules: string(positions)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if corrected := s.applied[key]; corrected != nil {
		return corrected, nil
	}
	corrected := node.WithOwnCards()
	for _, r := range rules {
		if err := r.apply(host, corrected); err != nil {
			return nil, err
		}
	}
	if len(s.applied) == maxApplied {
		clear(s.applied)
	}
	s.applied[key] = corrected
	return corrected, nil
}

func indexByPrefix(rules []rule) map[string][]int {
	byPrefix := map[string][]int{}
	for i, r := range rules {
		if r.hosts == nil {
			byPrefix[""] = append(byPrefix[""], i)
		}
		for _, pattern := range r.hosts {
			byPrefix[pattern.Prefix()] = append(byPrefix[pattern.Prefix()], i)
		}
	}
	return byPrefix
}

// rulesFor returns the positions of the rules that are for a host, in order.
func (s *Site) rulesFor(host string) (positions []int) {
	folded, _ := topology.FoldHostName(host)
	for length := range len(folded) + 1 {
		positions = append(positions, s.byPrefix[folded[:length]]...)
	}
	slices.Sort(positions)
	return slices.DeleteFunc(slices.Compact(positions), func(i int) bool { return !s.rules[i].covers(host) })
}

func (r *rule) covers(host string) bool {
	return r.hosts == nil || slices.ContainsFunc(r.hosts, func(p hostlist.Pattern) bool { return p.Match(host) })
}

func (r *rule) selects(port topology.PortRef) bool {
	return r.ports == nil || slices.ContainsFunc(r.ports, func(s selector) bool { return s.matches(port) })
}

func (r *rule) apply(host string, node *topology.Node) error {
	ids := lists.Map(node.NUMA, func(numa topology.NUMANode) int { return numa.ID })
	for _, id := range r.numa {
		if !slices.Contains(ids, id) {
			return fault.BadInput.Errorf("the site rule at %s names NUMA node %d, but host %s has only %s; correct its numa or its hosts",
				r.label, id, host, phrase.Ranges(ids))
		}
	}
	if r.remoteFactor != 0 {
		node.RemoteFactor, node.RemoteFactorSetBy = r.remoteFactor, r.label
	}
	for _, port := range node.Ports() {
		if !r.selects(port) {
			continue
		}
		if r.exclude != nil {
			port.ExcludedBy = ""
			if *r.exclude {
				port.ExcludedBy = r.label
			}
		}
		if r.fabric != "" {
			port.Fabric.Name, port.FabricSetBy = r.fabric, r.label
		}
		if r.rate.Known() {
			port.SetRate(r.rate, r.label)
		}
		if r.numa != nil {
			port.Card.NUMA, port.Card.LocalitySetBy = r.numa, r.label
		}
	}
	return nil
}
