// Package explain puts the reasons that a plan holds into sentences.
package explain

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Explanation says why one rank has the ports that it has.
type Explanation struct {
	Rank int        `json:"rank"`
	Host string     `json:"host"`
	CPUs cpuset.Set `json:"cpus"`
	NUMA []int      `json:"numa"`
	// Summary says where the rank runs, what it got, and where the distances come from.
	Summary string `json:"summary"`
	Ports   []Port `json:"ports"`
}

// Port says why the rank has or lacks one port.
type Port struct {
	Name     string            `json:"name"`
	PCI      string            `json:"pci"`
	Reason   placement.Reason  `json:"reason"`
	Distance topology.Distance `json:"distance"`
	// Detail gives the verdict and then the numbers. It is the same for like ports of one card, and
	// only one set of those says where the card is.
	Detail string `json:"detail"`
	// Fix says whether anything needs changing, and what would change the outcome. It is empty for a chosen port.
	Fix string `json:"fix"`
}

// Rank explains one rank of a plan. device is a device or port name, or empty for every port.
func Rank(plan *placement.Plan, number int, device string) (*Explanation, error) {
	rank, err := plan.Rank(number)
	if err != nil {
		return nil, err
	}
	return Seat(plan, rank, device)
}

// Seat is Rank for a rank that has been looked up.
func Seat(plan *placement.Plan, rank placement.Rank, device string) (*Explanation, error) {
	node := rank.Layout.Node
	s := &subject{Rank: rank, plan: plan, fabrics: plan.FabricMap().Of(node), node: node, ports: node.Ports(), loads: rank.Layout.Loads()}
	if at := slices.IndexFunc(plan.Labels, func(l placement.HostLabels) bool { return l.Host == rank.Host }); at >= 0 {
		s.ports = node.WithLabels(plan.Labels[at].Ports).Ports()
	}
	e := &Explanation{Rank: rank.Number, Host: rank.Host, CPUs: rank.CPUs, NUMA: s.node.NUMAOf(rank.CPUs), Summary: s.summary(), Ports: []Port{}}
	var asked []int
	for p, port := range s.ports {
		if device == "" || port.Matches(device) {
			asked = append(asked, p)
		}
	}
	for _, p := range asked {
		port, verdict := s.ports[p], rank.Verdicts[p]
		detail, fix := s.ofPort(p)
		if lead, _ := s.ofPort(s.leadOf(port.Card, asked)); lead == detail {
			detail = phrase.Sentences(detail, s.whereIs(p), setBy("The card's locality", port.Card.LocalitySetBy))
		}
		e.Ports = append(e.Ports, Port{Name: port.Name(), PCI: port.PCI, Reason: verdict.Cause.Reason(), Distance: verdict.Distance, Detail: detail, Fix: fix})
	}
	if device != "" && len(e.Ports) == 0 {
		return nil, fault.NotFound.Errorf("%s has no device or port named %q; it has %s", rank.Host, device, s.node.PortList())
	}
	return e, nil
}

// subject is the rank that is being explained.
type subject struct {
	placement.Rank
	plan    *placement.Plan
	fabrics []*fabric.Port
	node    *topology.Node
	ports   []topology.PortRef
	loads   []int
}

func (s *subject) summary() string {
	runs := "is bound to"
	if !s.Bound {
		runs = "is not bound and may run on"
	}
	where := fmt.Sprintf("Rank %d on %s %s %s (%s).", s.Number, s.Host, runs, cpuWords(s.CPUs), numaWords(s.node.NUMAOf(s.CPUs)))
	gpus := lists.Map(s.GPUs, func(g int) string { return fmt.Sprintf("GPU %d at %s", s.node.GPUs[g].Index, s.node.GPUs[g].PCI) })
	if len(s.Ports) == 0 {
		return phrase.Sentences(where, "It gets no port, as the host has no usable one; a job on one host runs without.")
	}
	gets := fmt.Sprintf("It gets %s under policy %s.", phrase.List(append(s.Layout.PortNames(s.Seat), gpus...)), s.plan.Options.Policy)
	if len(s.Ports) > 1 {
		gets += fmt.Sprintf(" A library that drives one device gets its home, %s.", s.Layout.HomeName(s.Seat))
	}
	return phrase.Sentences(where, gets)
}

// ofPort says what holds of port p itself, and not of its card.
func (s *subject) ofPort(p int) (detail, fix string) {
	port := s.ports[p]
	rule, fix := s.byCause(p)
	return phrase.Sentences(rule, setBy("This port's rate of "+port.Rate.String(), port.RateSetBy), setBy("This port's fabric", port.FabricSetBy), s.whyTogether(p)), fix
}

// leadOf picks the one of those ports under which a card is described: a chosen one, or else a usable one.
func (s *subject) leadOf(card *topology.Card, ports []int) int {
	ports = lists.Where(ports, func(p int) bool { return s.ports[p].Card == card })
	chosen := lists.Where(ports, func(p int) bool { return slices.Contains(s.Ports, p) })
	usable := lists.Where(ports, func(p int) bool { return s.Layout.Unusable[p] == "" })
	return slices.Concat(chosen, usable, ports)[0]
}

// whereIs says where the port's card is and, if the job could use it, how far that is from the rank.
func (s *subject) whereIs(p int) string {
	port, usable := s.ports[p], s.Layout.Unusable[p] == ""
	card := "This is a software device"
	if port.PCI != "" {
		card = "This port's card is at " + port.Card.PCI
	}
	switch {
	case port.Card.LocalityKnown():
	case usable:
		return fmt.Sprintf("%s, on an unknown NUMA node, so it is planned as off the rank's socket and at the node's largest distance, %s.", card, s.node.LargestDistance())
	default:
		return card + "."
	}
	card += ", on " + numaWords(port.Card.NUMA)
	if sockets := s.node.SocketsOf(port.Card.Attachment); len(sockets) > 0 {
		card += " (" + phrase.Numbered("socket", sockets) + ")"
	}
	if !usable {
		return card + "."
	}
	return card + ". " + s.howFar(p)
}

// setBy cites the site rule, if there is one, that set something of a port.
func setBy(what, rule string) string {
	if rule == "" {
		return ""
	}
	return fmt.Sprintf("%s is set by %s.", what, rule)
}

func (s *subject) howFar(p int) string {
	numa := s.node.NUMAOf(s.CPUs)
	text := fmt.Sprintf("Its distance from %s (%s) is %s", cpuWords(s.CPUs), numaWords(numa), s.Verdicts[p].Distance)
	if s.Verdicts[p].Cause != placement.CauseChosen && len(s.Ports) > 0 {
		rival := s.rival(p)
		text += fmt.Sprintf(", against %s for the chosen %s", s.plannedDistance(rival), s.ports[rival].Name())
	}
	switch {
	case s.node.DistancesEstimated():
		text += ", estimated from the tree because the firmware gives no latency matrix"
	case s.node.Latency == nil:
		text += ", as the host has one NUMA node"
	default:
		text += ", by the firmware's latency matrix"
	}
	if len(numa) > 1 {
		text += " (the mean over the rank's CPUs)"
	}
	return text + "."
}

func (s *subject) plannedDistance(p int) string {
	if distance := s.Verdicts[p].Distance; distance.Known() {
		return distance.String()
	}
	return "an assumed " + s.node.LargestDistance().String()
}

// rival returns the chosen port that p would have had to beat: the farthest, on p's plane if there are several.
func (s *subject) rival(p int) int {
	for _, q := range slices.Backward(s.Ports) {
		if !s.apart(p, q) {
			return q
		}
	}
	return s.Ports[len(s.Ports)-1]
}

func (s *subject) apart(p, q int) bool {
	relation, _ := s.between(p, q)
	return relation == fabric.Apart
}

func (s *subject) between(p, q int) (fabric.Relation, string) {
	return fabric.Between(s.fabrics[p], s.fabrics[q])
}

func cpuWords(cpus cpuset.Set) string { return phrase.Numbered("CPU", cpus.Slice()) }

func numaWords(ids []int) string { return phrase.Numbered("NUMA node", ids) }
