package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// fabricDeclared proposes the site rules that declare which ports reach each
// other. Plans assume that unless told, which is no fault. But the Slurm hooks
// act unasked, and so narrow a task's ports only on a declared fabric.
func fabricDeclared(s *Subject) Finding {
	if len(s.withCards()) == 0 {
		return s.noDevice()
	}
	rules, choice := s.proposeFabrics()
	switch {
	case !choice:
		return OK.because("No host has two ports to choose between, so no fabric needs declaring.")
	case rules == nil:
		return OK.because("The site file names the fabric of every port in use.")
	}
	finding := OK.because("The site file does not say which ports reach each other, so plans assume it of those that look alike.")
	if s.System != nil && s.System.SlurmHooks {
		finding = Warn.because("The site file does not say which ports reach each other, so the installed Slurm hooks leave tasks' ports alone.")
	}
	const maxLines = 100
	if len(rules) > maxLines {
		return finding.fixedBy("The hosts differ too much for one proposal; narrow them with --hosts.")
	}
	return finding.fixedBy("If the ports of each name below do reach each other, across hosts too, add this to the site file:%s", verbatim(rules...))
}

// proposeFabrics returns rules for the ports that have no fabric name, and whether any host has a choice of ports.
func (s *Subject) proposeFabrics() (lines []string, choice bool) {
	type rule struct{ fabric, ports string }
	var hostsOf lists.Groups[rule, string]
	names := fabricNames{taken: map[string]bool{}, of: map[topology.Fabric]string{}}
	for node := range countNodes(s.Hosts) {
		choice = choice || len(inUse(node)) > 1
		for _, port := range node.Ports() {
			names.taken[port.Fabric.Name] = true
		}
	}
	for _, host := range s.Hosts {
		unnamed := lists.Where(inUse(host.Topology), func(p topology.PortRef) bool { return p.Fabric.Name == "" })
		for len(unnamed) > 0 {
			fabric := unnamed[0].Fabric
			var selectors []string
			for _, port := range lists.Where(unnamed, func(p topology.PortRef) bool { return p.Fabric == fabric }) {
				// Names differ between like hosts, and addresses do not.
				selectors = append(selectors, strconv.Quote(fmt.Sprint(cmp.Or(port.PCI, port.Device), ":", port.Number)))
			}
			unnamed = slices.DeleteFunc(unnamed, func(p topology.PortRef) bool { return p.Fabric == fabric })
			hostsOf.Add(rule{names.name(fabric), strings.Join(selectors, ", ")}, host.Name)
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

func (n fabricNames) name(fabric topology.Fabric) string {
	for i := 1; n.of[fabric] == ""; i++ {
		if name := fmt.Sprintf("%s-%d", fabric.Network, i); !n.taken[name] {
			n.taken[name], n.of[fabric] = true, name
		}
	}
	return n.of[fabric]
}
