package ompilog

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// group is the ranks of which all the same is said.
type group struct {
	Rank
	numbers []int
	hosts   []string
	cpus    cpuset.Set
}

// Print writes the explanation for people, with like ranks together.
func (e *Explanation) Print(page *report.Page) error {
	tones := map[Verdict]report.Tone{Right: report.Good, Wrong: report.Bad, Uncertain: report.Caution}
	page.Textf("%s", e.Summary)
	for _, g := range e.groups() {
		page.Gap()
		page.Paragraph(tones[g.Verdict], "", fmt.Sprintf("%s (%s, CPUs %s): %s", g.ranks(), report.Hosts(g.hosts), g.cpus, g.Verdict))
		page.Paragraph(report.Plain, "", g.Detail)
		if len(g.Devices) > 0 {
			page.Table(g.table())
		}
	}
	if e.Command != "" {
		page.Gap()
		page.Textf("To give each rank the ports that railyard uses, run this instead, with your other options:")
		for line := range strings.Lines(e.Command) {
			page.Verbatim(strings.TrimSuffix(line, "\n"))
		}
	}
	return page.Flush()
}

func (e *Explanation) groups() []*group {
	var groups []*group
	byKey, listed := map[string]*group{}, map[[2]string]bool{}
	for _, rank := range e.Ranks {
		key := fmt.Sprint(rank.Judgement, rank.table())
		g := byKey[key]
		if g == nil {
			g = &group{Rank: rank}
			byKey[key], groups = g, append(groups, g)
		}
		g.numbers, g.cpus = append(g.numbers, rank.Number), cpuset.Union(g.cpus, rank.CPUs)
		if !listed[[2]string{key, rank.Host}] {
			listed[[2]string{key, rank.Host}], g.hosts = true, append(g.hosts, rank.Host)
		}
	}
	return groups
}

// ranks names the group's ranks. JSON has those that a long list leaves out.
func (g *group) ranks() string {
	const longest = 200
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
