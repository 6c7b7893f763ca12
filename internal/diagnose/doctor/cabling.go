package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// surveyFabrics returns the map that a plan for all the hosts would go by, and the hosts as it knows them.
func (s *Subject) surveyFabrics() (*fabric.Map, []fabric.Hosts) {
	hosts := slices.Clone(s.Hosts)
	topology.MarkRepeatedLIDs(hosts)
	groups := fabric.GroupHosts(hosts)
	return fabric.Survey(groups), groups
}

// railCabling finds ports that are on another subnet than the same port of like hosts.
func railCabling(s *Subject) Finding {
	if len(s.withCards()) < 2 {
		return Skipped.because("It takes several hosts to compare their cables; give --hosts, with a server or a folder of exports.")
	}
	fabrics, _ := s.surveyFabrics()
	findings := []Finding{OK.because("Like hosts have each rail on the same subnet.")}
	for _, odd := range fabrics.Miscabled {
		findings = append(findings, Warn.because("%s: %s.", report.Hosts(odd.Hosts), odd.Detail()).
			fixedBy("Check where the port's cable goes and, on RoCE, which address its interface has."))
	}
	return gravest(findings...)
}
