package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
)

// Plan writes, once for each group of like hosts, the ranks with their ports, each port's load, and the prediction.
func Plan(page *Page, plan *placement.Plan) error {
	page.Paragraph(Strong, "", Headline(plan))
	if whole := WholeJob(plan); whole != "" {
		page.Paragraph(Plain, "Whole job: ", whole)
	}
	for _, group := range HostGroups(plan) {
		if len(group.Hosts) == 0 {
			continue
		}
		layout := group.Layout
		page.Gap()
		if len(plan.Hosts) > 1 {
			page.Paragraph(Strong, "", group.Title())
		}
		page.Table(rankTable(group))
		if len(layout.Node.Cards) == 0 {
			continue
		}
		writeEstimated(page, layout.Node)
		page.Gap()
		page.Table(loadTable(layout))
		if layout.Prediction.Limit != "" {
			page.Gap()
			page.Paragraph(Plain, "Predicted:  ", Predicted(layout.Prediction))
			page.Paragraph(Plain, "Bottleneck: ", explain.Bottleneck(layout))
		}
	}
	for _, line := range [][2]string{{"Basis:      ", explain.Basis(plan)}, {"Hint:       ", explain.Hint(plan)}} {
		if line[1] != "" {
			page.Paragraph(Faint, line[0], line[1])
		}
	}
	return page.Flush()
}

// Headline sums a plan up in a line.
func Headline(plan *placement.Plan) string {
	where := phrase.Count(len(plan.Hosts), "host")
	if len(plan.Hosts) == 1 {
		where = plan.Hosts[0].Host
	}
	text := phrase.Count(plan.Size(), "rank") + " on " + where + ": "
	if plan.Network == "" {
		text += "no usable port"
	} else {
		text += fmt.Sprintf("%s, policy %s, %s per rank", plan.Network.Title(), plan.Options.Policy, portCounts(plan))
	}
	if plan.ID != "" {
		text += " (plan " + plan.ID + ")"
	}
	return text
}

// portCounts says how many ports the ranks really have, such as "1 port" or "1 to 2 ports".
func portCounts(plan *placement.Plan) string {
	fewest, most := math.MaxInt, 0
	for _, layout := range plan.Layouts {
		for _, seat := range layout.Seats {
			fewest, most = min(fewest, len(seat.Ports)), max(most, len(seat.Ports))
		}
	}
	if fewest < most {
		return strconv.Itoa(fewest) + " to " + phrase.Count(most, "port")
	}
	return phrase.Count(most, "port")
}

// Title names the group's hosts, and the one whose ranks stand for all.
func (g HostGroup) Title() string {
	title := Hosts(g.hostNames()) + ": " + phrase.Count(len(g.Layout.Seats), "rank")
	if len(g.Hosts) > 1 {
		title += " each, laid out as on " + g.Hosts[0].Host
	}
	return title
}

// Predicted gives a layout's predicted bandwidth, marked as modelled.
func Predicted(prediction placement.Prediction) string {
	if prediction.WorstShare.Known() {
		return prediction.WorstShare.String() + " per rank at the slowest, when all send (modelled)"
	}
	return fmt.Sprintf("%.3g%% of a card per rank at the slowest (modelled; card speeds are unknown)", 100*prediction.Relative)
}

// WholeJob gives the prediction for a job on unlike hosts, and names those that hold it back. It is empty if all are alike.
func WholeJob(plan *placement.Plan) string {
	slowest, hosts := slowestHosts(plan)
	if len(plan.Layouts) < 2 || slowest.Prediction.Limit == "" {
		return ""
	}
	if len(hosts) == len(plan.Hosts) {
		return Predicted(slowest.Prediction) + ", on every host alike"
	}
	return Predicted(slowest.Prediction) + ", held back by " + Hosts(hosts) + ": " + explain.Bottleneck(slowest)
}

// slowestHosts returns the hosts whose prediction is the job's, and the layout of the first.
// Unless all card speeds are known, each host is measured against its own fastest card.
func slowestHosts(plan *placement.Plan) (slowest *placement.Layout, hosts []string) {
	share := func(l *placement.Layout) float64 { return float64(l.Prediction.WorstShare) }
	if slices.ContainsFunc(plan.Layouts, func(l placement.Layout) bool { return !l.Prediction.WorstShare.Known() }) {
		share = func(l *placement.Layout) float64 { return l.Prediction.Relative }
	}
	const rounding = 1 + 1e-6
	for _, host := range plan.Hosts {
		switch layout := &plan.Layouts[host.Shape]; {
		case slowest == nil || share(layout)*rounding < share(slowest):
			slowest, hosts = layout, []string{host.Host}
		case share(layout) <= share(slowest)*rounding:
			hosts = append(hosts, host.Host)
		}
	}
	return slowest, hosts
}

func rankTable(group HostGroup) Table {
	layout := group.Layout
	hasGPUs := slices.ContainsFunc(layout.Seats, func(seat placement.Seat) bool { return len(seat.GPUs) > 0 })
	table := Table{Header: []string{"RANKS", "CPUS", "NUMA", "PORTS", "DISTANCE"}}
	if hasGPUs {
		table.Header = append(table.Header, "GPUS")
	}
	for _, like := range group.RankGroups() {
		cpus := like.CPUs.String()
		if !like.Seat.Bound {
			cpus += " (unbound)"
		}
		distance := distanceCell(layout.Node, like.Seat.Distance())
		switch {
		case len(like.Seat.Ports) == 0:
			distance = Cell{Text: "-"}
		case like.OffSocket[0]:
			distance = Cell{Text: distance.Text + " off-socket", Tone: Caution}
		case slices.Contains(like.OffSocket, true):
			distance = Cell{Text: distance.Text + " partly off-socket", Tone: Caution}
		}
		ports := cmp.Or(strings.Join(layout.PortNames(like.Seat), ","), "none")
		row := []Cell{{Text: phrase.Ranges(like.Ranks)}, {Text: cpus}, {Text: phrase.Ranges(like.NUMA)}, {Text: ports}, distance}
		if hasGPUs {
			row = append(row, Cell{Text: phrase.Ranges(gpuIndexes(layout, like.Seat))})
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

const longestBar = 24

func loadTable(layout *placement.Layout) Table {
	table := Table{Header: []string{"PORT", "CARD", "NUMA", "RANKS", "LOAD"}}
	loads := layout.Loads()
	scale := max(slices.Max(loads), longestBar)
	for p, port := range layout.Node.Ports() {
		load := Cell{Text: strings.Repeat("#", (loads[p]*longestBar+scale-1)/scale)}
		if loads[p] == 0 {
			load = Cell{Text: Idle(layout, p), Tone: Faint}
			if layout.Unusable[p] == placement.CauseDown {
				load.Tone = Bad
			}
		}
		table.Rows = append(table.Rows, []Cell{
			{Text: port.Name()}, {Text: cmp.Or(port.Card.PCI, "-")}, localityCell(port.Card.Attachment), {Text: strconv.Itoa(loads[p])}, load,
		})
	}
	return table
}

// Idle says in a word or two why no rank uses the port at position p.
func Idle(layout *placement.Layout, p int) string {
	switch cause := layout.Unusable[p]; cause {
	case "":
		return "unused"
	case placement.CauseSlow:
		return "too slow"
	case placement.CauseUnfit:
		return strings.ReplaceAll(string(layout.Node.WhyUnfit(layout.Node.Ports()[p])), "-", " ")
	case placement.CauseSiteExcluded, placement.CauseJobExcluded:
		return "excluded"
	default:
		return strings.ReplaceAll(string(cause), "-", " ")
	}
}
