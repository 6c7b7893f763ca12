package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// fabricDeclared proposes site rules for the ports of which nothing proves that they reach
// each other. Plans assume it, which is no fault. But the Slurm hooks act unasked, and so need proof.
func fabricDeclared(s *Subject) Finding {
	if len(s.withCards()) == 0 {
		return s.noDevice()
	}
	fabrics := s.surveyFabrics()
	rules, choice := s.proposeFabrics(fabrics)
	switch {
	case len(fabrics.Miscabled) > 0:
		return Skipped.because("No rules are proposed while like hosts are cabled differently; see rail-cabling.")
	case !choice:
		return OK.because("No host has two ports to choose between, so no fabric needs declaring.")
	case rules == nil && slices.ContainsFunc(fabrics.groups, hasUnnamedPort):
		return OK.because("The fabric itself has said which ports reach each other.")
	case rules == nil:
		return OK.because("The site file names the fabric of every port in use.")
	}
	finding := OK.because("The site file does not say which ports reach each other, so plans assume it of those that look alike.")
	if s.System != nil && s.System.SlurmHooks {
		finding = Warn.because("The site file does not say which ports reach each other, so the installed Slurm hooks leave tasks' ports alone.")
	}
	if s.FabricUnknown != nil {
		finding.Detail += " The fabric did not say either: " + s.FabricUnknown.Error() + "."
	}
	const maxLines = 100
	if len(rules) > maxLines {
		return finding.fixedBy("The hosts differ too much for one proposal; narrow them with --hosts.")
	}
	return finding.fixedBy("If the ports of each name below do reach each other, across hosts too, add this to the site file:%s", verbatim(rules...))
}

func hasUnnamedPort(hosts fabric.Hosts) bool {
	return slices.ContainsFunc(portsInUse(hosts), func(port surveyedPort) bool { return port.Fabric.Name == "" })
}

// proposeFabrics returns rules for the ports whose fabric is not proven, and whether any host has a choice of ports.
func (s *Subject) proposeFabrics(fabrics fabricSurvey) (lines []string, choice bool) {
	type rule struct{ fabric, ports string }
	var hostsOf lists.Groups[rule, string]
	names := fabricNames{taken: map[string]bool{}, of: map[topology.Fabric]string{}}
	for _, hosts := range fabrics.groups {
		for _, port := range hosts.Node.Ports() {
			names.taken[port.Fabric.Name] = true
		}
	}
	for _, hosts := range fabrics.groups {
		ports := portsInUse(hosts)
		choice = choice || len(ports) > 1
		var selectorsOf lists.Groups[topology.Fabric, string]
		for _, port := range ports {
			if on, known := fabrics.Of(port.at); known && !fabrics.Proven(port.at) {
				// Names differ between like hosts, and addresses do not.
				selectorsOf.Add(on, strconv.Quote(fmt.Sprint(cmp.Or(port.PCI, port.Device), ":", port.Number)))
			}
		}
		for on, selectors := range selectorsOf.All() {
			hostsOf.Add(rule{names.name(on), strings.Join(selectors, ", ")}, hosts.Names...)
		}
	}
	for r, hosts := range hostsOf.All() {
		lines = append(lines, "[[rule]]")
		if len(hosts) < len(s.Hosts) {
			lines = append(lines, fmt.Sprintf("hosts = %q", report.Hosts(hosts)))
		}
		lines = append(lines, "ports = ["+r.ports+"]", fmt.Sprintf("fabric = %q", r.fabric))
	}
	return lines, choice
}

// fabricNames invents a name for each fabric that the site file does not use yet.
type fabricNames struct {
	taken map[string]bool
	of    map[topology.Fabric]string
}

func (n fabricNames) name(on topology.Fabric) string {
	for i := 1; on.Name == "" && n.of[on] == ""; i++ {
		if name := fmt.Sprintf("%s-%d", on.Network, i); !n.taken[name] {
			n.taken[name], n.of[on] = true, name
		}
	}
	return cmp.Or(on.Name, n.of[on])
}
