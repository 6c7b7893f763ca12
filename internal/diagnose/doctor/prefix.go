package doctor

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func (s *Subject) name(p *fabric.Port) string {
	if len(s.Hosts) > 1 {
		return p.Name() + " of " + report.Hosts(p.Hosts)
	}
	return p.Name()
}

// subnetPrefix finds separate fabrics with one prefix, which UCX and Open MPI take for one fabric.
func subnetPrefix(s *Subject) Finding {
	ports := lists.Where(slices.Concat(s.survey.inUse...), func(port *fabric.Port) bool {
		// A wrong cable is for rail-cabling to name, and no prefix would mend it.
		return port.Fabric.Network == topology.InfiniBand && !port.Virtual && port.Miscabling == nil
	})
	if len(ports) == 0 {
		return Skipped.because("No InfiniBand port is in use.")
	}
	return gravest(lists.Map(lists.LargestFirst(ports, func(port *fabric.Port) string { return port.Fabric.SubnetPrefix }), s.onePrefix)...)
}

func (s *Subject) onePrefix(ports []*fabric.Port) Finding {
	prefix := ports[0].Fabric.SubnetPrefix
	if prefix == "" {
		return Skipped.because("The source gives no subnet prefix for %s.", s.name(ports[0]))
	}
	named, count := "prefix "+prefix, 0
	if prefix == topology.DefaultSubnetPrefix {
		named = "default " + named
	}
	for _, port := range ports {
		count += len(port.Hosts)
		// UCX tells partitions apart by itself.
		if relation, evidence := fabric.Between(ports[0], port); relation == fabric.Apart && fabric.SharePartition(ports[0].Fabric, port.Fabric) {
			switch {
			case port.Fabric.SameLIDAs|ports[0].Fabric.SameLIDAs != 0 && s.survey.repeatedLID != "" && !port.Proven():
				evidence = s.survey.repeatedLID
			case len(s.Hosts) > 1:
				evidence += " (" + s.name(port) + ")"
			}
			return Warn.because("Separate fabrics both have the %s: %s. UCX and Open MPI take them for one, and hang or abort when they pair ports "+
				"that cannot reach each other, so plans keep to one of them.", named, evidence).
				fixedBy("Give each fabric a prefix of its own in its subnet manager, and restart that while no job runs. In opensm.conf of the second fabric:%s",
					verbatim("subnet_prefix 0xfe80000000000001"))
		}
	}
	switch {
	case count == 1:
		return OK.because("Only %s has the %s.", s.name(ports[0]), named)
	case slices.ContainsFunc(ports, func(p *fabric.Port) bool { return p.Fabric.ManagerLID == 0 && !p.Proven() }):
		return Skipped.because("%d ports have the %s, and the source does not name their subnet managers, which would tell fabrics apart.", count, named)
	}
	return OK.because("Nothing sets the %d ports with the %s apart: not their subnet managers, their LIDs or the site file.", count, named)
}
