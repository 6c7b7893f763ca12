package doctor

import (
	"iter"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// siteRules finds a port in the site file that no host has. A misspelt exclusion leaves its port in use.
func siteRules(s *Subject) Finding {
	switch {
	case len(s.withCards()) == 0:
		return s.noDevice()
	case s.Site == nil:
		return Skipped.because("No site file is in use, other than any that a server has.")
	}
	unmatched := s.Site.Unmatched(s.topologies())
	if len(unmatched) == 0 {
		return OK.because("Every port that the site file names for these hosts exists.")
	}
	const fix = "Compare the names with 'railyard show', and correct or remove them."
	list := strings.Join(unmatched[:min(len(unmatched), maxDetails)], ", ")
	if !s.WholeCluster {
		return Skipped.because("The site file names ports that are not here, but that other hosts may have: %s.", list).fixedBy(fix)
	}
	return Warn.because("The site file names ports that none of the rule's hosts has: %s.", list).fixedBy(fix)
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
