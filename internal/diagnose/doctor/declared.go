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
	rules, ports := s.proposeFabrics(), slices.Concat(s.survey.inUse...)
	switch {
	case len(s.survey.Miscabled) > 0:
		return Skipped.because("No rules are proposed while like hosts are cabled differently; see rail-cabling.")
	case !slices.ContainsFunc(s.survey.inUse, func(own []*fabric.Port) bool { return len(own) > 1 }):
		return OK.because("No host has two ports to choose between, so no fabric needs declaring.")
	case rules == nil && slices.ContainsFunc(ports, func(port *fabric.Port) bool { return port.Fabric.Name == "" }):
		return OK.because("The fabric itself has said which ports reach each other.")
	case rules == nil:
		return OK.because("The site file names the fabric of every port in use.")
	}
	finding := OK.because("The fabric is not declared, so plans assume that like ports reach each other.")
	if s.System != nil && s.System.SlurmHooks {
		finding = Warn.because("The fabric is not declared, so the installed Slurm hooks leave tasks' ports alone.")
	}
	if s.FabricUnknown != nil {
		finding.Detail += " The fabric did not say either: " + s.FabricUnknown.Error() + "."
	}
	const maxLines = 100
	if len(rules) > maxLines {
		return finding.fixedBy("The hosts differ too much for one proposal; narrow them with --hosts.")
	}
	// The prolog asks an InfiniBand fabric itself, which an export or a capture cannot show.
	unless := ""
	if s.FabricUnknown == nil && !slices.ContainsFunc(ports, func(port *fabric.Port) bool { return port.Fabric.Network != topology.InfiniBand }) {
		unless = " the fabric answers them, or"
	}
	return finding.fixedBy("Slurm's hooks will not spread tasks until%s you add this to /etc/railyard/site.toml. "+
		"Check first that the ports of each name reach each other, across hosts too:%s", unless, verbatim(rules...))
}

// proposeFabrics returns rules for the ports whose fabric is not proven.
func (s *Subject) proposeFabrics() (lines []string) {
	taken, invented := map[string]bool{}, map[topology.Fabric]string{}
	for _, host := range s.Hosts {
		for _, port := range host.Topology.Ports() {
			taken[port.Fabric.Name] = true
		}
	}
	type rule struct{ fabric, ports string }
	var hostsOf lists.Groups[rule, string]
	for _, ports := range s.survey.inUse {
		var selectorsOf lists.Groups[topology.Fabric, string]
		for _, port := range ports {
			if port.HasFabric() && !port.Proven() {
				// Names differ between like hosts, and addresses do not.
				selectorsOf.Add(port.On, strconv.Quote(fmt.Sprint(cmp.Or(port.PCI, port.Device), ":", port.Number)))
			}
		}
		for on, selectors := range selectorsOf.All() {
			for i := 1; on.Name == "" && invented[on] == ""; i++ {
				if name := fmt.Sprintf("%s-%d", on.Network, i); !taken[name] {
					taken[name], invented[on] = true, name
				}
			}
			hostsOf.Add(rule{cmp.Or(on.Name, invented[on]), strings.Join(selectors, ", ")}, ports[0].Hosts...)
		}
	}
	for r, hosts := range hostsOf.All() {
		lines = append(lines, "[[rule]]")
		if len(hosts) < len(s.Hosts) {
			lines = append(lines, fmt.Sprintf("hosts = %q", report.Hosts(hosts)))
		}
		lines = append(lines, "ports = ["+r.ports+"]", fmt.Sprintf("fabric = %q", r.fabric))
	}
	return lines
}
