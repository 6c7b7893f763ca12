// Package explain puts the reasons that a plan holds into sentences.
package explain

import (
	"fmt"
	"slices"
	"sync"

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
	// Detail gives the verdict and then the numbers. It is the same for like ports of one card.
	Detail string `json:"detail"`
	// Fix says what would change the outcome. It is empty for a chosen port.
	Fix string `json:"fix"`
}

// Rank explains one rank of a plan. device is a device or port name, or empty for every port.
func Rank(plan *placement.Plan, number int, device string) (*Explanation, error) {
	rank, err := plan.Rank(number)
	if err != nil {
		return nil, err
	}
	return NewExplainer(plan).Rank(rank, device)
}

// Explainer explains many ranks of one plan, and works out once what they have in common.
type Explainer struct {
	plan *placement.Plan
	// fabrics is surveyed when first needed, which for most plans is never.
	fabrics func() *fabric.Map
}

// NewExplainer returns an Explainer of the plan.
func NewExplainer(plan *placement.Plan) Explainer {
	return Explainer{plan, sync.OnceValue(plan.FabricMap)}
}

// Rank is the function Rank, for a rank that has been looked up.
func (x Explainer) Rank(rank placement.Rank, device string) (*Explanation, error) {
	s := x.subject(rank)
	e := &Explanation{Rank: rank.Number, Host: rank.Host, CPUs: rank.CPUs, NUMA: s.node.NUMAOf(rank.CPUs), Summary: s.summary(), Ports: []Port{}}
	for p, port := range s.ports {
		if device != "" && !port.Matches(device) {
			continue
		}
		verdict := rank.Verdicts[p]
		rule, fix := s.byCause(p)
		e.Ports = append(e.Ports, Port{
			Name: port.Name(), PCI: port.PCI, Reason: verdict.Cause.Reason(), Distance: verdict.Distance,
			Detail: phrase.Sentences(rule, s.whereIs(p), overrides(port), s.whyTogether(p)), Fix: fix,
		})
	}
	if device != "" && len(e.Ports) == 0 {
		return nil, fault.NotFound.Errorf("%s has no device or port named %q; it has %s", rank.Host, device, s.node.PortList())
	}
	return e, nil
}

// subject is the rank that is being explained.
type subject struct {
	Explainer
	placement.Rank
	node  *topology.Node
	ports []topology.PortRef
	loads []int
	// views has an entry for each card.
	views []placement.View
}

func (x Explainer) subject(rank placement.Rank) *subject {
	node, labelled := rank.Layout.Node, rank.Layout.Node
	if at := slices.IndexFunc(x.plan.Labels, func(l placement.HostLabels) bool { return l.Host == rank.Host }); at >= 0 {
		labelled = node.WithLabels(x.plan.Labels[at].Ports)
	}
	return &subject{
		Explainer: x, Rank: rank, node: node, ports: labelled.Ports(), loads: rank.Layout.Loads(),
		views: placement.SurveyCards(node).From(rank.CPUs),
	}
}

func (s *subject) summary() string {
	runs := "is bound to"
	if !s.Bound {
		runs = "is not bound and may run on"
	}
	where := fmt.Sprintf("Rank %d on %s %s %s (%s).", s.Number, s.Host, runs, cpuWords(s.CPUs), numaWords(s.node.NUMAOf(s.CPUs)))
	var gpus []string
	for _, g := range s.GPUs {
		gpus = append(gpus, fmt.Sprintf("GPU %d at %s", s.node.GPUs[g].Index, s.node.GPUs[g].PCI))
	}
	if len(s.Ports) == 0 {
		return phrase.Sentences(where, "It gets no port, as the host has no usable one; a job on one host runs without.")
	}
	gets := fmt.Sprintf("It gets %s under policy %s.", phrase.List(append(s.Layout.PortNames(s.Seat), gpus...)), s.plan.Options.Policy)
	if len(s.Ports) > 1 {
		gets += fmt.Sprintf(" A library that drives one device gets its home, %s.", s.Layout.HomeName(s.Seat))
	}
	return phrase.Sentences(where, gets)
}

// whereIs says where the port's card is and, if the job could use it, how far that is from the rank.
func (s *subject) whereIs(p int) string {
	port, usable := s.ports[p], s.Layout.Unusable[p] == ""
	card := "It is a software device"
	if port.PCI != "" {
		card = "Its card is at " + port.Card.PCI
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

func overrides(port topology.PortRef) string {
	var set []string
	for _, o := range []struct{ what, by string }{
		{"locality", port.Card.LocalitySetBy},
		{"rate of " + port.Rate.String(), port.RateSetBy},
		{"fabric", port.FabricSetBy},
	} {
		if o.by != "" {
			set = append(set, fmt.Sprintf("Its %s is set by %s.", o.what, o.by))
		}
	}
	return phrase.Sentences(set...)
}

func (s *subject) howFar(p int) string {
	verdict := s.Verdicts[p]
	text := fmt.Sprintf("Its distance from %s (%s) is %s", cpuWords(s.CPUs), numaWords(s.node.NUMAOf(s.CPUs)), verdict.Distance)
	if verdict.Cause != placement.CauseChosen && len(s.Ports) > 0 {
		rival := s.rival(p)
		text += fmt.Sprintf(", against %s for the chosen %s", s.plannedDistance(rival), s.ports[rival].Name())
	}
	return fmt.Sprintf("%s, %s.", text, s.distanceSource())
}

// rival returns the chosen port that p would have had to beat: the farthest, on p's plane if there are several.
func (s *subject) rival(p int) int {
	for _, q := range slices.Backward(s.Ports) {
		if s.onOnePlane(p, q) {
			return q
		}
	}
	return s.Ports[len(s.Ports)-1]
}

func (s *subject) onOnePlane(p, q int) bool {
	if len(s.plan.Fabrics) < 2 {
		return true
	}
	relation, _ := s.between(p, q)
	return relation != fabric.Apart
}

func (s *subject) between(p, q int) (fabric.Relation, string) {
	return s.fabrics().Between(fabric.Port{Node: s.node, Index: p}, fabric.Port{Node: s.node, Index: q})
}

func (s *subject) plannedDistance(p int) string {
	if distance := s.Verdicts[p].Distance; distance.Known() {
		return distance.String()
	}
	return "an assumed " + s.node.LargestDistance().String()
}

func (s *subject) distanceSource() string {
	source := "by the firmware's latency matrix"
	switch {
	case s.node.DistancesEstimated():
		source = "estimated from the tree because the firmware gives no latency matrix"
	case s.node.Latency == nil:
		source = "as the host has one NUMA node"
	}
	if len(s.node.NUMAOf(s.CPUs)) > 1 {
		source += " (the mean over the rank's CPUs)"
	}
	return source
}

func cpuWords(cpus cpuset.Set) string { return phrase.Numbered("CPU", cpus.Slice()) }

func numaWords(ids []int) string { return phrase.Numbered("NUMA node", ids) }
