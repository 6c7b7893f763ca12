package ompilog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// longestCommand is the most lines of a launch line that are worth reading.
const longestCommand = 17

// Print writes the explanation for people: for each set of like hosts one cause, and what its like ranks did.
func (e *Explanation) Print(page *report.Page) error {
	tones := map[Verdict]report.Tone{Right: report.Good, Wrong: report.Bad, Uncertain: report.Caution}
	page.Textf("%s", e.Summary)
	for _, ranks := range e.onLikeHosts().All() {
		page.Gap()
		if why := mainCause(ranks); why != "" {
			page.Textf("%s", why)
			page.Gap()
		}
		for _, g := range foldLikeRanks(ranks) {
			page.Paragraph(tones[g.Verdict], "", fmt.Sprintf("%s (%s, CPUs %s): %s", g.ranks(), report.Hosts(g.hosts), g.cpus, g.Verdict))
			page.Paragraph(report.Plain, "", g.Outcome)
		}
	}
	if len(e.Ranks) == 1 && len(e.Ranks[0].Devices) > 0 {
		page.Table(e.Ranks[0].table())
	}
	e.printFix(page)
	return page.Flush()
}

func (e *Explanation) printFix(page *report.Page) {
	if e.Command == "" || slices.ContainsFunc(e.Ranks, func(r Rank) bool { return r.Cause == NoBindings }) {
		return
	}
	page.Gap()
	if strings.Count(e.Command, "\n") >= longestCommand {
		page.Textf("To give each rank the right ports, write 'railyard run' for mpirun, and -- before the program.")
		return
	}
	page.Textf("To give each rank the ports that railyard uses, run this instead, with your other options:")
	for line := range strings.Lines(e.Command) {
		page.Verbatim(strings.TrimSuffix(line, "\n"))
	}
}

// onLikeHosts gathers the ranks of the hosts of which the same things are said.
func (e *Explanation) onLikeHosts() *lists.Groups[string, Rank] {
	var byHost, alike lists.Groups[string, Rank]
	for _, rank := range e.Ranks {
		byHost.Add(rank.Host, rank)
	}
	for _, ranks := range byHost.All() {
		said := map[string]bool{}
		for _, rank := range ranks {
			said[rank.Detail] = true
		}
		alike.Add(strings.Join(slices.Sorted(maps.Keys(said)), "\n"), ranks...)
	}
	return &alike
}

// mainCause returns the commonest cause among the wrong ranks or, if none has one, among all.
func mainCause(ranks []Rank) (why string) {
	weights := map[string]int{}
	for _, rank := range ranks {
		switch {
		case rank.Why == "":
		case rank.Verdict == Wrong:
			weights[rank.Why] += len(ranks)
		default:
			weights[rank.Why]++
		}
		if weights[rank.Why] > weights[why] {
			why = rank.Why
		}
	}
	return why
}

// group is the ranks that did the same.
type group struct {
	Judgement
	numbers []int
	hosts   []string
	cpus    cpuset.Set
}

// foldLikeRanks takes the ranks host by host.
func foldLikeRanks(ranks []Rank) (groups []group) {
	var alike lists.Groups[string, Rank]
	for _, rank := range ranks {
		alike.Add(string(rank.Verdict)+rank.Outcome, rank)
	}
	for _, like := range alike.All() {
		g := group{Judgement: like[0].Judgement}
		for _, rank := range like {
			g.numbers, g.hosts, g.cpus = append(g.numbers, rank.Number), append(g.hosts, rank.Host), cpuset.Union(g.cpus, rank.CPUs)
		}
		g.hosts = slices.Compact(g.hosts)
		groups = append(groups, g)
	}
	return groups
}

// ranks names the group's ranks. JSON has those that a long list leaves out.
func (g *group) ranks() string {
	const longest = 60
	switch list := phrase.Ranges(g.numbers); {
	case len(g.numbers) == 1:
		return "Rank " + list
	case len(list) > longest:
		return fmt.Sprintf("Ranks %s and more, %d in all", list[:strings.LastIndexByte(list[:longest], ',')], len(g.numbers))
	default:
		return "Ranks " + list
	}
}

func (r Rank) table() report.Table {
	table := report.Table{Header: []string{"DEVICE", "OPEN MPI", "ITS DISTANCE", "TRUE DISTANCE", "RAILYARD USES"}}
	for _, device := range r.Devices {
		logged := "not logged"
		if device.Logged != nil {
			logged = strconv.FormatFloat(*device.Logged, 'f', -1, 64)
		}
		var planned []string
		for _, port := range r.Planned {
			if strings.HasPrefix(port, device.Name+":") {
				planned = append(planned, port)
			}
		}
		table.Rows = append(table.Rows, []report.Cell{
			{Text: device.Name}, {Text: string(device.Choice)}, {Text: logged}, {Text: device.Distance.String()}, {Text: cmp.Or(strings.Join(planned, " "), "-")},
		})
	}
	return table
}
