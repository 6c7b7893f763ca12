package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// fabricSurvey is the map that a plan for all the hosts would go by.
type fabricSurvey struct {
	*fabric.Map
	groups []fabric.Hosts
	// repeatedLID names two ports with the same LID, if there are such.
	repeatedLID string
}

func (s *Subject) surveyFabrics() fabricSurvey {
	hosts := slices.Clone(s.Hosts)
	repeatedLID := topology.MarkRepeatedLIDs(hosts)
	groups := fabric.GroupHosts(hosts)
	return fabricSurvey{fabric.Survey(groups), groups, repeatedLID}
}

// railCabling finds ports that are on another subnet than the same port of like hosts.
func railCabling(s *Subject) Finding {
	switch len(s.withCards()) {
	case 0:
		return s.noDevice()
	case 1:
		return Skipped.because("It takes several hosts to compare their cables; give --hosts, with a server or a folder of exports.")
	}
	findings := []Finding{OK.because("Like hosts have each rail on the same subnet.")}
	for _, odd := range s.surveyFabrics().Miscabled {
		findings = append(findings, Warn.because("%s: %s.", report.Hosts(odd.Hosts), odd.Detail()).
			fixedBy("Check where the port's cable goes and, on RoCE, which address its interface has."))
	}
	return gravest(findings...)
}
