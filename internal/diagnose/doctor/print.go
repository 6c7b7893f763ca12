package doctor

import (
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// Print writes the report for people.
func (r Report) Print(page *report.Page) error {
	const indent = "         "
	tones := map[Status]report.Tone{OK: report.Good, Skipped: report.Faint, Warn: report.Caution, Fail: report.Bad}
	for _, result := range r.Checks {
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
	page.Gap()
	page.Textf("%d ok, %d warn, %d fail, %d skipped.", r.Count(OK), r.Count(Warn), r.Count(Fail), r.Count(Skipped))
	return page.Flush()
}
