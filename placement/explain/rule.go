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
		return s.whyChosen(p), ""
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
		return s.whyOtherNetwork(port), fmt.Sprintf("If every host of the job has %s, name its devices in --include, or give their true rate in the site file.", port.Fabric.Network.Title())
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
		return tooSlow, mendSlow
	case placement.CauseLoad, placement.CauseTie:
		return s.whyNoFartherLost(p)
	}
	return "", ""
}

const (
	morePorts = "raise --ports-per-rank"
	tooSlow   = "It has at most a quarter of the speed of the host's best port, and a rank on it would hold the job up."
	mendSlow  = "Run 'railyard doctor' to see whether its link has trained too low; if only the stated rate is wrong, correct it in the site file."
)

const stillShares = "It still takes its share of the ranks"

func (s *subject) whyChosen(p int) string {
	why := "It is among the rank's nearest usable ports"
	if !s.Verdicts[p].Distance.Known() {
		why = stillShares
	}
	for q, verdict := range s.Verdicts {
		if (s.Layout.Unusable[q] == "" || verdict.Cause == placement.CauseSlow) && verdict.Distance.OrFarthest() < s.Verdicts[p].Distance.OrFarthest() {
			why = s.whyNotNearer(p, q)
			break
		}
	}
	return fmt.Sprintf("%s, and it carries %s.", why, phrase.Count(s.loads[p], "rank"))
}

func (s *subject) whyNotNearer(p, nearer int) string {
	switch cause := s.Verdicts[nearer].Cause; {
	case !s.Verdicts[p].Distance.Known():
		return stillShares
	case cause == placement.CauseFarFromGPU:
		return "It is among the cards nearest the rank's GPU"
	case cause != placement.CauseSlow && !s.onOnePlane(p, nearer):
		return "The rank needs a port on each isolated plane"
	case cause == placement.CauseChosen:
		return "It adds to the bandwidth of the nearer " + s.ports[nearer].Name()
	case cause == placement.CauseSlow:
		return fmt.Sprintf("%s is nearer, but far slower than the host's best port; this one is used instead", s.ports[nearer].Name())
	case s.plan.Options.Policy != placement.Nearest && s.onSocket(p) && !s.onSocket(nearer):
		return fmt.Sprintf("%s is nearer by the figures, but this one is on the rank's own socket", s.ports[nearer].Name())
	default:
		return fmt.Sprintf("%s is nearer, but using this one as well speeds up the slowest rank", s.ports[nearer].Name())
	}
}

// whyNoFartherLost is for a port that lost to one that is no nearer.
func (s *subject) whyNoFartherLost(p int) (rule, fix string) {
	rival := s.rival(p)
	port, chosen := s.ports[p], s.ports[rival]
	fix = "To use it for this rank too, " + morePorts + "."
	switch {
	case s.plan.Options.Policy != placement.Nearest && !s.onSocket(p) && !slices.ContainsFunc(s.Ports, func(q int) bool { return !s.onSocket(q) }):
		rule, fix = s.whyOffSocket(port)
		return rule, fix
	case port.Cable != 0 && slices.ContainsFunc(s.ports, func(other topology.PortRef) bool { return s.sharesBusyCable(port, other) }):
		return "It is no farther, but its cable is in use through another port: " + s.loadOn(p), fix
	case s.Verdicts[p].Cause == placement.CauseLoad:
		return "It is no farther, but it is busier: " + s.loadOn(p), fix
	case port.Rate.Known() && port.Rate < chosen.Rate, port.Card.Link.Known() && port.Card.Link < chosen.Card.Link:
		return "It is no farther, but it is slower: " + s.loadOn(p), fix
	default:
		return "It is no farther and no busier, but the job would gain nothing by it: " + s.loadOn(p), fix
	}
}

func (s *subject) sharesBusyCable(port, other topology.PortRef) bool {
	return other != port && other.Cable == port.Cable && s.loads[slices.Index(s.ports, other)] > 0
}

func (s *subject) onSocket(p int) bool { return s.views[s.ports[p].CardIndex].OnSocket() }

func (s *subject) loadOn(p int) string {
	rival := s.rival(p)
	return fmt.Sprintf("it carries %s (%d on its card), and the chosen %s carries %d (%d on its card).",
		phrase.Count(s.loads[p], "rank"), s.cardLoad(p), s.ports[rival].Name(), s.loads[rival], s.cardLoad(rival))
}

func (s *subject) cardLoad(p int) int {
	return ranksUsing(s.Layout, func(q int) bool { return s.ports[q].Card == s.ports[p].Card })
}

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
