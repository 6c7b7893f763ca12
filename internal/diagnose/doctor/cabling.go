package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/diagnose/cabling"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// fabricSurvey is the map that a plan for all the hosts would go by.
type fabricSurvey struct {
	*fabric.Map
	// inUse holds the ports that jobs may get, for each topology.
	inUse [][]*fabric.Port
	// repeatedLID names two ports with the same LID, if there are such.
	repeatedLID string
}

func surveyFabrics(hosts []topology.Host) (survey fabricSurvey) {
	hosts = slices.Clone(hosts)
	survey.repeatedLID = topology.MarkRepeatedLIDs(hosts)
	survey.Map = fabric.Survey(hosts)
	for _, ports := range survey.Nodes {
		usable := inUse(ports[0].Node)
		survey.inUse = append(survey.inUse, lists.Where(ports, func(port *fabric.Port) bool { return slices.Contains(usable, port.PortRef) }))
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
			findings = append(findings, Warn.because("%s: %s is %s.", report.Hosts(hosts), odd.Name(), odd.Miscabling).
				fixedBy("Check where the port's cable goes and, on RoCE, which address its interface has."))
		}
	}
	return gravest(findings...)
}
