package cmdline

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// Format is a value of --format.
type Format string

// The formats that several commands have.
const (
	Table Format = "table"
	Text  Format = "text"
	JSON  Format = "json"
	SVG   Format = "svg"
)

// AddFormat adds --format. The first choice is the default and is for people
// to read; so that nobody need remember which it is, table and text both ask for it.
func AddFormat(cmd *cobra.Command, target *Format, choices ...Format) {
	forPeople := map[Format]Format{Table: choices[0], Text: choices[0]}
	(&choice[Format]{target: target, placeholder: "FORMAT", choices: choices, synonyms: forPeople}).add(cmd, "format", "what to print")
}

// Print writes doc if the format is JSON, and otherwise the page that write fills.
func (f Format) Print(cmd *cobra.Command, doc any, write func(*report.Page) error) error {
	if f == JSON {
		return report.JSON(cmd.OutOrStdout(), doc)
	}
	return write(report.NewPage(cmd.OutOrStdout()))
}
