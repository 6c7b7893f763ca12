package report

import (
	"fmt"

	"github.com/railyard-hpc/railyard/internal/diagnose/libraryrules"
)

// Comparison writes a plan's predicted bandwidth beside that of the libraries' own rules.
func Comparison(page *Page, results []libraryrules.Result) error {
	page.Gap()
	if len(results) == 0 {
		page.Textf("There is nothing to compare, as the job has no ports.")
		return page.Flush()
	}
	page.Paragraph(Strong, "", "The slowest rank under each library's own rule (modelled, not measured)")
	table := Table{Header: []string{"CHOSEN BY", "PER RANK", "OF PLAN", "RULE"}}
	for _, r := range results {
		table.Rows = append(table.Rows, []Cell{{Text: r.Name}, {Text: r.WorstShare.String()}, {Text: fmt.Sprintf("%.0f%%", 100*r.OfPlan)}, {Text: r.Rule}})
	}
	page.Table(table)
	return page.Flush()
}
