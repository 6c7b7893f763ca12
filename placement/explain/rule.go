package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// byCause states what decided about port p, and what would change the outcome.
func (s *subject) byCause(p int) (rule, fix string) {
	port := s.ports[p]
	switch s.Verdicts[p].Cause {
	case placement.CauseChosen:
		return fmt.Sprintf("%s, and it carries %s.", s.whyChosen(p), phrase.Count(s.loads[p], "rank")), ""
	case placement.CauseDown:
		return whyDown(port)
	case placement.CauseUnfit:
		return whyUnfit(s.node.WhyUnfit(port))
	case placement.CauseDrained:
		return whyDrained(port.Drain), fmt.Sprintf("Put it back with 'railyard node resume %s %s'.", s.Host, port.Name())
	case placement.CauseSiteExcluded:
		return fmt.Sprintf("It is excluded by %s.", port.ExcludedBy), "Change that rule of the site file."
	case placement.CauseJobExcluded:
		return "The job excludes it.", "Take it out of --exclude."
	case placement.CauseNotIncluded:
		return fmt.Sprintf("The job includes only %s.", phrase.List(s.plan.Options.Include)), "Add it to --include."
	case placement.CauseVirtualFunction:
		return "It is a virtual function, which shares its card's own port and adds no bandwidth.", "Name it in --include to use it all the same."
	case placement.CauseOtherNetwork:
		return fmt.Sprintf("It is on %s. A job never mixes networks, and this one uses %s, the best that all its hosts have.", port.Fabric.Network.Title(), s.plan.Network.Title()),
			fmt.Sprintf("If every host of the job has %s, name its devices in --include, or give their true rate in the site file.", port.Fabric.Network.Title())
	case placement.CauseOtherFabric:
		return s.whyOtherFabric(p)
	case placement.CauseSideFabric:
		return phrase.Sentences(s.whyApart(p), "Its fabric has at most half the bandwidth of the job's, or no GPU's nearest card, so it is taken to be for storage."),
			"If it is meant for jobs, name the ports of both fabrics in --include."
	case placement.CauseOtherPlane:
		return s.whyOtherPlane(p)
	case placement.CauseNotNearest:
		return "Policy nearest allows a rank only its least distant usable ports.", s.moveOr(port, "use --policy auto, which takes farther ports when the job gains by it")
	case placement.CauseOffSocket:
		return s.whyOffSocket(port)
	case placement.CauseFarther:
		return "It is farther than the chosen port, and using it would not speed up the job.", s.moveOr(port, morePorts)
	case placement.CauseFarFromGPU:
		return "Another card is nearer the rank's GPU on the PCIe tree.", fmt.Sprintf("Use a rank whose GPU is beside it, or force it with --include %s.", port.Device)
	case placement.CauseUnknownLocality:
		return s.whyUnknownLost(p), "Give the card's NUMA node in the site file, or update the firmware so that it reports one."
	case placement.CauseSlow:
		return "It has at most a quarter of the speed of the host's best port, and a rank on it would hold the job up.",
			"Run 'railyard doctor' to see whether its link has trained too low; if only the stated rate is wrong, correct it in the site file."
	case placement.CauseLoad, placement.CauseTie:
		return s.whyNoFartherLost(p)
	}
	return "", ""
}

const morePorts = "raise --ports-per-rank"

// whyChosen says why the rank has port p, and not just a nearer one.
func (s *subject) whyChosen(p int) string {
	nearer := slices.IndexFunc(s.Verdicts, func(other placement.Verdict) bool {
		inPlay := slices.Contains([]placement.Reason{placement.Chosen, placement.TooFar, placement.Busier, placement.NoBetter}, other.Cause.Reason())
		return inPlay && other.Distance.OrFarthest() < s.Verdicts[p].Distance.OrFarthest()
	})
	switch {
	case !s.Verdicts[p].Distance.Known():
		return "It still takes its share of the ranks"
	case nearer < 0:
		return "It is among the rank's nearest usable ports"
	}
	switch cause, name := s.Verdicts[nearer].Cause, s.ports[nearer].Name(); {
	case cause == placement.CauseFarFromGPU:
		return "It is among the cards nearest the rank's GPU"
	case cause == placement.CauseSlow:
		return name + " is nearer, but far slower than the host's best port; this one is used instead"
	case s.apart(p, nearer):
		return "The rank needs a port on each isolated plane"
	case cause == placement.CauseChosen:
		return "It adds to the bandwidth of the nearer " + name
	case s.plan.Options.Policy != placement.Nearest && s.onSocket(p) && !s.onSocket(nearer):
		return name + " is nearer by the figures, but this one is on the rank's own socket"
	default:
		return name + " is nearer, but using this one as well speeds up the slowest rank"
	}
}

// whyNoFartherLost is for a port that lost to one that is no nearer.
func (s *subject) whyNoFartherLost(p int) (rule, fix string) {
	rival := s.rival(p)
	port, chosen := s.ports[p], s.ports[rival]
	onCable := func(q int) bool { return q != p && port.Cable != 0 && s.ports[q].Cable == port.Cable }
	why := " and no busier, but the job would gain nothing by it"
	switch {
	case s.plan.Options.Policy != placement.Nearest && !s.onSocket(p) && !slices.ContainsFunc(s.Ports, func(q int) bool { return !s.onSocket(q) }):
		return s.whyOffSocket(port)
	case ranksUsing(s.Layout, onCable) > 0:
		why = ", but its cable is in use through another port"
	case s.Verdicts[p].Cause == placement.CauseLoad:
		why = ", but it is busier"
	case port.Rate.Known() && port.Rate < chosen.Rate, port.Card.Link.Known() && port.Card.Link < chosen.Card.Link:
		why = ", but it is slower"
	}
	onCard := func(card *topology.Card) int {
		return ranksUsing(s.Layout, func(q int) bool { return s.ports[q].Card == card })
	}
	rule = fmt.Sprintf("It is no farther%s: it carries %s (%d on its card), and the chosen %s carries %d (%d on its card).",
		why, phrase.Count(s.loads[p], "rank"), onCard(port.Card), chosen.Name(), s.loads[rival], onCard(chosen.Card))
	return rule, "To use it for this rank too, " + morePorts + "."
}

func (s *subject) onSocket(p int) bool { return placement.OnSocket(s.node, s.CPUs, s.ports[p].Card) }

func (s *subject) whyUnknownLost(p int) string {
	if s.Verdicts[s.rival(p)].Distance.OrFarthest() < float64(s.node.LargestDistance()) {
		return fmt.Sprintf("The chosen %s is known to be nearer, at %s.", s.ports[s.rival(p)].Name(), s.plannedDistance(s.rival(p)))
	}
	rule, _ := s.whyNoFartherLost(p)
	return rule
}

func (s *subject) whyOffSocket(port topology.PortRef) (rule, fix string) {
	if s.plan.Options.Policy == placement.Local {
		return "It is on another socket, and policy local keeps a rank on its own.", s.moveOr(port, "use --policy auto, which leaves the socket when the job gains by it")
	}
	return "It is on another socket, and using it would not speed up the job.", s.moveOr(port, morePorts)
}

// moveOr suggests binding the rank beside the port, or else the alternative.
func (s *subject) moveOr(port topology.PortRef, alternative string) string {
	if !port.Card.LocalityKnown() {
		return "Give the card's NUMA node in the site file, or " + alternative + "."
	}
	beside := s.node.LocalCPUs(port.Card.Attachment).Intersect(s.node.Allowed)
	if beside.IsEmpty() {
		return fmt.Sprintf("Allow the job CPUs on %s, or %s.", numaWords(port.Card.NUMA), alternative)
	}
	return fmt.Sprintf("Bind the rank to %s (--map-by rail moves ranks to the cards), or %s.", cpuWords(beside), alternative)
}

func whyDown(port topology.PortRef) (rule, fix string) {
	switch port.State {
	case topology.Init, topology.Armed:
		return fmt.Sprintf("Its state is %s: the link is up, but no subnet manager has activated it.", port.State), "Start or check the subnet manager of that fabric, then plan again."
	case topology.StateUnknown:
		return "Its state is not given, and it has LID 0 beside ports that have a LID, so it counts as down.", "Check its cable and subnet manager, then read the topology again."
	default:
		return "It is down, and a dead port is never chosen.", "Check its cable and switch port; once it is active, read the topology again."
	}
}

func whyDrained(drain *topology.Drain) string {
	text := "It was drained"
	if drain == nil {
		return text + "."
	}
	if drain.By != "" {
		text += " by " + drain.By
	}
	if !drain.At.IsZero() {
		text += " at " + drain.At.UTC().Format(time.RFC3339)
	}
	if drain.Reason == "" {
		return text + "."
	}
	return fmt.Sprintf("%s: %q.", text, drain.Reason)
}

func whyUnfit(unfit topology.Unfitness) (rule, fix string) {
	rule = fmt.Sprintf("It %s, so no job can use it.", unfit.Description())
	switch unfit {
	case topology.NoGID:
		return rule, "Move its network interface into this namespace, or use the ports that are there."
	case topology.NoAddress:
		return rule, "Give its interface an IP address."
	default:
		return rule, "Nothing is wrong: the port is not meant for jobs."
	}
}
