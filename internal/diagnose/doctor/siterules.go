package doctor

import (
	"iter"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// siteRules finds a port or a host in the site file that does not exist. A misspelt exclusion leaves its port in use.
func siteRules(s *Subject) Finding {
	const fix = "Compare the names with 'railyard show' and 'railyard node list', and correct or remove them."
	switch {
	case len(s.withCards()) == 0:
		return s.noDevice()
	case len(s.Hosts[0].UnmatchedRules) > 0 && s.WholeCluster:
		return Warn.because("The site file names what no node has: %s.", strings.Join(s.Hosts[0].UnmatchedRules, ", ")).fixedBy(fix)
	case s.Site == nil && !s.WholeCluster:
		return Skipped.because("No site file is in use.")
	}
	if unmatched := s.Site.Unmatched(s.topologies()); len(unmatched) > 0 {
		list := strings.Join(unmatched[:min(len(unmatched), maxDetails)], ", ")
		return Skipped.because("The site file names ports that are not here, but that other hosts may have: %s.", list).fixedBy(fix)
	}
	return OK.because("No site rule names a port that these hosts lack.")
}

func (s *Subject) topologies() iter.Seq2[string, *topology.Node] {
	return func(yield func(string, *topology.Node) bool) {
		for _, host := range s.Hosts {
			if !yield(host.Name, host.Topology) {
				return
			}
		}
	}
}
