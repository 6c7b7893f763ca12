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
		for _, like := range lists.GroupBy(ranks, func(r *Rank) string { return string(r.Verdict) + r.Outcome }).All() {
			page.Paragraph(tones[like[0].Verdict], "", heading(like))
			page.Paragraph(report.Plain, "", outcome(like))
		}
	}
	if len(e.Ranks) == 1 && len(e.Ranks[0].Devices) > 0 {
		page.Table(e.Ranks[0].table())
	}
	e.printFix(page)
	return page.Flush()
}

func (e *Explanation) printFix(page *report.Page) {
	if e.Command == "" || slices.ContainsFunc(e.Ranks, func(r *Rank) bool { return r.Cause == NoBindings }) {
		return
	}
	page.Gap()
	aim := "To give each rank the ports that railyard uses"
	if e.allRight {
		aim = "No change is needed. But ranks that each take their nearest card can crowd one. To rule that out"
	}
	if strings.Count(e.Command, "\n") >= longestCommand {
		page.Textf("%s, write 'railyard run' for mpirun, and -- before the program.", aim)
		return
	}
	page.Textf("%s, run this instead, with your other options:", aim)
	for line := range strings.Lines(e.Command) {
		page.Verbatim(strings.TrimSuffix(line, "\n"))
	}
}

// onLikeHosts gathers the ranks of the hosts of which the same things are said.
func (e *Explanation) onLikeHosts() *lists.Groups[string, *Rank] {
	var alike lists.Groups[string, *Rank]
	for _, ranks := range lists.GroupBy(e.Ranks, hostOf).All() {
		said := map[string]bool{}
		for _, rank := range ranks {
			said[rank.Detail] = true
		}
		alike.Add(strings.Join(slices.Sorted(maps.Keys(said)), "\n"), ranks...)
	}
	return &alike
}

// mainCause returns the commonest cause among the wrong ranks or, if none has one, among all.
func mainCause(ranks []*Rank) string {
	ranks = lists.Where(ranks, func(r *Rank) bool { return r.Why != "" })
	if wrong := lists.Where(ranks, func(r *Rank) bool { return r.Verdict == Wrong }); len(wrong) > 0 {
		ranks = wrong
	}
	return lists.Commonest(ranks, func(r *Rank) string { return r.Why })
}

// heading is like "Ranks 2-3 (node1, CPUs 24,36): wrong". JSON has the ranks that a long list leaves out.
func heading(like []*Rank) string {
	const longest = 66
	var numbers []int
	var hosts []string
	var cpus cpuset.Set
	for _, r := range like {
		numbers, hosts, cpus = append(numbers, r.Number), append(hosts, r.Host), cpuset.Union(cpus, r.CPUs)
	}
	ranks := phrase.Numbered("Rank", numbers)
	if len(ranks) > longest {
		ranks = fmt.Sprintf("%s and more, %d in all", ranks[:strings.LastIndexByte(ranks[:longest], ',')], len(like))
	}
	where := report.Hosts(slices.Compact(hosts))
	if !cpus.IsEmpty() {
		where += ", " + phrase.Numbered("CPU", cpus.Slice())
	}
	return fmt.Sprintf("%s (%s): %s", ranks, where, like[0].Verdict)
}

// outcome says what like ranks did: "It used" of one, and "Each used" of several.
func outcome(like []*Rank) string {
	if did, found := strings.CutPrefix(like[0].Outcome, "It "); found && len(like) > 1 {
		return "Each " + did
	}
	return like[0].Outcome
}

func (r *Rank) table() report.Table {
	table := report.Table{Header: []string{"DEVICE", "OPEN MPI", "ITS DISTANCE", "TRUE DISTANCE", "RAILYARD USES"}}
	for _, device := range r.Devices {
		logged := "not logged"
		if device.Logged != nil {
			logged = strconv.FormatFloat(*device.Logged, 'f', -1, 64)
		}
		planned := lists.Where(r.Planned, func(port string) bool { return strings.HasPrefix(port, device.Name+":") })
		table.Rows = append(table.Rows, []report.Cell{
			{Text: device.Name}, {Text: string(device.Choice)}, {Text: logged}, {Text: device.Distance.String()}, {Text: cmp.Or(strings.Join(planned, " "), "-")},
		})
	}
	return table
}
