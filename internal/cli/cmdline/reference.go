package cmdline

import (
	"embed"
	"strings"

	"github.com/spf13/cobra"
)

//go:embed reference
var references embed.FS

// PageName is a command's name as a man page, such as railyard-node-list.
func PageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// Reference returns the sections that follow a command's flags in its help and its man page.
// A heading starts at the margin and ends in a colon. All else is indented, and fits 80 columns.
func Reference(cmd *cobra.Command) string {
	text, _ := references.ReadFile("reference/" + PageName(cmd) + ".txt") // most commands have none
	return string(text)
}
