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
	// inUse holds the ports that jobs may get, once for hosts that share a topology.
	inUse []surveyedPort
	// repeatedLID names two ports with the same LID, if there are such.
	repeatedLID string
}

type surveyedPort struct {
	topology.PortRef
	at    fabric.Port
	hosts []string
}

func surveyFabrics(hosts []topology.Host) fabricSurvey {
	hosts = slices.Clone(hosts)
	survey := fabricSurvey{repeatedLID: topology.MarkRepeatedLIDs(hosts)}
	groups := fabric.GroupHosts(hosts)
	survey.Map = fabric.Survey(groups)
	for _, like := range groups {
		usable := inUse(like.Node)
		for p, port := range like.Node.Ports() {
			if slices.Contains(usable, port) {
				survey.inUse = append(survey.inUse, surveyedPort{port, fabric.Port{Node: like.Node, Index: p}, like.Names})
			}
		}
	}
	return survey
}

// railCabling finds ports that are on another subnet or leaf than the same port of like hosts.
func railCabling(s *Subject) Finding {
	if len(s.withCards) == 1 && s.Fabrics == nil {
		return Skipped.because("It takes several hosts to compare their cables; give --hosts, with a server or a folder of exports.")
	}
	findings := []Finding{OK.because("Like hosts have each rail on the same subnet.")}
	named := map[string]bool{}
	for _, fault := range cabling.FaultsOf(s.Hosts, s.Fabrics) {
		named[fault.Host] = named[fault.Host] || fault.ID.IsWrongCable()
		findings = append(findings, Warn.because("%s", fault).fixedBy("%s", fault.Fix))
	}
	for _, odd := range s.survey.Miscabled {
		if hosts := slices.DeleteFunc(slices.Clone(odd.Hosts), func(host string) bool { return named[host] }); len(hosts) > 0 {
			findings = append(findings, Warn.because("%s: %s.", report.Hosts(hosts), odd.Detail()).
				fixedBy("Check where the port's cable goes and, on RoCE, which address its interface has."))
		}
	}
	return gravest(findings...)
}
