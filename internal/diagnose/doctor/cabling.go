package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/diagnose/cabling"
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

// railCabling finds ports that are on another subnet or leaf than the same port of like hosts.
func railCabling(s *Subject) Finding {
	switch hosts := len(s.withCards()); {
	case hosts == 0:
		return s.noDevice()
	case hosts == 1 && s.Fabrics == nil:
		return Skipped.because("It takes several hosts to compare their cables; give --hosts, with a server or a folder of exports.")
	}
	findings := []Finding{OK.because("Like hosts have each rail on the same subnet.")}
	named := map[string]bool{}
	for _, fault := range cabling.FaultsOf(s.Hosts, s.Fabrics) {
		named[fault.Host] = named[fault.Host] || fault.ID.IsWrongCable()
		findings = append(findings, Warn.because("%s", fault).fixedBy("%s", fault.Fix))
	}
	for _, odd := range s.surveyFabrics().Miscabled {
		if hosts := slices.DeleteFunc(slices.Clone(odd.Hosts), func(host string) bool { return named[host] }); len(hosts) > 0 {
			findings = append(findings, Warn.because("%s: %s.", report.Hosts(hosts), odd.Detail()).
				fixedBy("Check where the port's cable goes and, on RoCE, which address its interface has."))
		}
	}
	return gravest(findings...)
}
