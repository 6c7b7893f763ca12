package explain

import (
	"fmt"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// whyApart quotes the evidence that port p is not on the fabric of the rank's home.
func (s *subject) whyApart(p int) string {
	home := s.Ports[s.Home]
	_, evidence := s.between(p, home)
	return fmt.Sprintf("It is not on the fabric of %s: %s.", s.ports[home].Name(), evidence)
}

func (s *subject) whyOtherFabric(p int) (rule, fix string) {
	if odd := s.fabrics[p].Miscabling; odd != nil {
		return "It is " + odd.String() + ".", "Check where its cable goes; 'railyard node diff' compares the hosts."
	}
	return phrase.Sentences(s.whyApart(p), fmt.Sprintf("Some host of the job has no usable port on its fabric, so the job uses %s.", fabricWords(s.plan))),
		"If a router joins the fabrics, give them one name in the site file."
}

func (s *subject) whySideFabric(p int) (rule, fix string) {
	rule = s.whyApart(p) + " Its fabric has at most half the bandwidth of the job's, or no GPU's nearest card, so it is taken to be for storage."
	fix = "If it is for storage, nothing needs changing. If it is for jobs, "
	if len(s.GPUs) > 0 || s.plan.Options.PortsPerRank == 1 || s.plan.LibraryLimit() == 1 || s.plan.LookAlike(s.node, []int{p}, s.Ports) {
		// The rank cannot be on both fabrics.
		return rule, fix + nameItAlone + "."
	}
	return rule, fix + "name the ports of both fabrics in --include."
}

func (s *subject) whyOtherPlane(p int) (rule, fix string) {
	rule = s.whyApart(p) + " Every host has this plane too, but "
	switch {
	case s.plan.LookAlike(s.node, []int{p}, s.Ports):
		return rule + "the two have the same prefix, so a library would pair ports that do not meet.", "Give each plane a subnet prefix of its own; 'railyard doctor' says how."
	case s.plan.Options.PortsPerRank > 0 || s.plan.Options.MaxPortsPerRank > 0:
		return rule + "each rank has too few ports to be on it as well.", s.adviseOnChoice(p)
	default:
		return rule + "a port on it would not make a rank faster.", s.adviseOnChoice(p)
	}
}

// NameLeaves adds where each port's cable goes. A plan does not hold that, as it differs between like hosts.
func (e *Explanation) NameLeaves(addresses []topology.Address) {
	// Ports of which the same is said must stay so, to be printed together.
	cables := map[string]string{}
	for _, port := range e.Ports {
		for _, address := range addresses {
			if address.Port == port.Name && address.Leaf.GUID != "" {
				cables[port.Detail] += fmt.Sprintf(" The cable of %s goes to port %d of the leaf %s.", port.Name, address.Leaf.Port, address.Leaf.Name)
			}
		}
	}
	for p, port := range e.Ports {
		e.Ports[p].Detail += cables[port.Detail]
	}
}

// whyTogether quotes the proof, if there is any, that a port other than the rank's home is on the home's fabric.
func (s *subject) whyTogether(p int) string {
	if len(s.Ports) == 0 || p == s.Ports[s.Home] || s.ports[p].Fabric.ManagerGUID+s.ports[p].Fabric.Dump == "" {
		return ""
	}
	if relation, evidence := s.between(p, s.Ports[s.Home]); relation == fabric.Together {
		return fmt.Sprintf("This port reaches %s, as %s.", s.ports[s.Ports[s.Home]].Name(), evidence)
	}
	return ""
}

func fabricWords(plan *placement.Plan) string {
	return phrase.List(lists.Map(plan.Fabrics, topology.Fabric.String))
}
