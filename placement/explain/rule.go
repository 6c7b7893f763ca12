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
		return fmt.Sprintf("%s. It carries %s.", s.whyChosen(p), phrase.Count(s.loads[p], "rank")), ""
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
		return "It is a virtual function, which shares its card's own port and adds no bandwidth.", "Nothing needs changing. To use it all the same, " + nameItAlone + "."
	case placement.CauseOtherNetwork:
		return fmt.Sprintf("It is on %s. A job never mixes networks, and this one uses %s, the best that all its hosts have.", port.Fabric.Network.Title(), s.plan.Network.Title()),
			fmt.Sprintf("Nothing needs changing, unless a rate is wrong; the site file can correct that. If every host has %s, "+
				"name only its devices in --include to use it instead.", port.Fabric.Network.Title())
	case placement.CauseOtherFabric:
		return s.whyOtherFabric(p)
	case placement.CauseSideFabric:
		return s.whySideFabric(p)
	case placement.CauseOtherPlane:
		return s.whyOtherPlane(p)
	case placement.CauseNotNearest:
		return "Policy nearest allows a rank only its least distant usable ports.", s.adviseOnChoice(p)
	case placement.CauseOffSocket:
		return s.whyOffSocket(), s.adviseOnChoice(p)
	case placement.CauseFarther:
		return "It is farther than the chosen port, and using it would not speed up the job.", s.adviseOnChoice(p)
	case placement.CauseFarFromGPU:
		return "Another card is nearer the rank's GPU on the PCIe tree.", "Nothing needs changing. To use it all the same, " + nameItAlone + "."
	case placement.CauseUnknownLocality:
		return s.whyUnknownLost(p), "Give the card's NUMA node in the site file, or update the firmware, so that railyard can tell how far it is."
	case placement.CauseSlow:
		return "It has at most a quarter of the speed of the host's best port, and a rank on it would hold the job up.",
			"Run 'railyard doctor' to see whether its link has trained too low; if only the stated rate is wrong, correct it in the site file."
	case placement.CauseLoad, placement.CauseTie:
		return s.whyNoFartherLost(p), s.adviseOnChoice(p)
	}
	return "", ""
}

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
		return "It stands in for " + name + ", which is nearer, but far slower than the host's best port"
	case s.apart(p, nearer):
		return "It is the rank's way onto one of the isolated planes, and a rank needs each"
	case cause == placement.CauseChosen:
		return "It adds to the bandwidth of the nearer " + name
	case s.plan.Options.Policy != placement.Nearest && s.onSocket(p) && !s.onSocket(nearer):
		return "It is on the rank's own socket, although " + name + " is nearer by the figures"
	default:
		return "It speeds up the job's slowest rank, although " + name + " is nearer"
	}
}

// whyNoFartherLost is for a port that lost to one that is no nearer.
func (s *subject) whyNoFartherLost(p int) string {
	rival := s.rival(p)
	port, chosen := s.ports[p], s.ports[rival]
	onCable := func(q int) bool { return q != p && port.Cable != 0 && s.ports[q].Cable == port.Cable }
	onCard := func(card *topology.Card) int {
		return ranksUsing(s.Layout, func(q int) bool { return s.ports[q].Card == card })
	}
	sibling := slices.IndexFunc(s.Ports, func(q int) bool { return s.ports[q].Card == port.Card && fillsLink(s.ports[q]) })
	switch {
	case s.plan.Options.Policy != placement.Nearest && !s.onSocket(p) && !slices.ContainsFunc(s.Ports, func(q int) bool { return !s.onSocket(q) }):
		return s.whyOffSocket()
	case ranksUsing(s.Layout, onCable) > 0:
		return "It is no farther, but its cable is in use through another port."
	case s.Verdicts[p].Cause == placement.CauseLoad:
		return fmt.Sprintf("It is no farther, but it is busier: it carries %s (%d on its card), against %d (%d) for the chosen %s.",
			phrase.Count(s.loads[p], "rank"), onCard(port.Card), s.loads[rival], onCard(chosen.Card), chosen.Name())
	case sibling >= 0:
		return fmt.Sprintf("It shares the PCIe link of the chosen %s, so it adds nothing.", s.ports[s.Ports[sibling]].Name())
	case port.Rate.Known() && port.Rate < chosen.Rate, port.Card.Link.Known() && port.Card.Link < chosen.Card.Link:
		return fmt.Sprintf("It is no farther than the chosen %s, but it is slower.", chosen.Name())
	}
	return fmt.Sprintf("It is no farther than the chosen %s, but the job would be no faster with it in that one's place.", chosen.Name())
}

// fillsLink reports whether a port alone takes nearly all of its card's PCIe link, as one of unknown rate is planned to.
func fillsLink(port topology.PortRef) bool {
	const nearlyAll = 0.95
	return !port.Rate.Known() || port.Card.Link.Known() && port.Rate >= nearlyAll*placement.PCIeBandwidth(port.Card)
}

func (s *subject) onSocket(p int) bool { return placement.OnSocket(s.node, s.CPUs, s.ports[p].Card) }

func (s *subject) whyUnknownLost(p int) string {
	if s.Verdicts[s.rival(p)].Distance.OrFarthest() < float64(s.node.LargestDistance()) {
		return fmt.Sprintf("It lost to %s, which is known to be nearer, at %s.", s.ports[s.rival(p)].Name(), s.plannedDistance(s.rival(p)))
	}
	return s.whyNoFartherLost(p)
}

func (s *subject) whyOffSocket() string {
	if s.plan.Options.Policy == placement.Local {
		return "It is on another socket, and policy local keeps a rank on its own."
	}
	return "It is on another socket, and using it would not speed up the job."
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
