package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// Print writes the report for people: the faults first and the skipped checks last, with those that have no advice on one line.
func (r Report) Print(page *report.Page) error {
	const indent = "         "
	tones := map[Status]report.Tone{OK: report.Good, Skipped: report.Faint, Warn: report.Caution, Fail: report.Bad}
	order := map[Status]int{Fail: 0, Warn: 1, OK: 2, Skipped: 3}
	var skipped []string
	for _, result := range slices.SortedStableFunc(slices.Values(r.Checks), func(a, b Result) int { return order[a.Status] - order[b.Status] }) {
		// The first check is skipped only on a node without ports, which is worth saying.
		if result.Status == Skipped && result.Fix == "" && result.ID != r.Checks[0].ID {
			skipped = append(skipped, result.ID)
			continue
		}
		page.Paragraph(tones[result.Status], fmt.Sprintf("%-*s", len(indent), result.Status), result.ID)
		page.Paragraph(report.Plain, indent, result.Detail)
		label := "Fix: "
		if result.Status.gravity() < Warn.gravity() {
			label = "Hint: "
		}
		for line := range strings.Lines(result.Fix) {
			switch {
			case strings.HasPrefix(line, verbatimIndent):
				page.Verbatim(indent + strings.TrimSuffix(line, "\n"))
			case strings.TrimSpace(line) != "":
				page.Paragraph(report.Plain, indent, label+line)
				label = ""
			}
		}
	}
	if skipped != nil {
		page.Paragraph(report.Faint, fmt.Sprintf("%-*s", len(indent), Skipped), strings.Join(skipped, ", ")+" (--format json says why)")
	}
	page.Gap()
	page.Textf("%d ok, %d warn, %d fail, %d skipped.", r.Count(OK), r.Count(Warn), r.Count(Fail), r.Count(Skipped))
	return page.Flush()
}
