package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
)

// manual is what the pages of one program share.
type manual struct {
	section, date string
	// other is the page of the other program.
	other string
}

// page returns a command's help as roff. The help is laid out for 80 columns already, so the page keeps its lines.
// Cobra's own generator is not used: it reads help as Markdown, and leaves out the names of the flags' values.
func (m manual) page(cmd *cobra.Command) string {
	name := cmdline.PageName(cmd)
	description := strings.ReplaceAll(cmp.Or(cmd.Long, cmd.Short+"."), "\n", "\n  ")
	help := "Description:\n  " + description + "\n" + cmd.UsageString() + "See also:\n"
	related := subcommands(cmd)
	if cmd.HasParent() {
		related = append(related, cmd.Parent())
	}
	for _, other := range related {
		help += "  " + cmdline.PageName(other) + "(" + m.section + ")\n"
	}
	help += "  " + m.other + "\n  The manual, which starts at /usr/share/doc/railyard/README.md.\n"

	page := fmt.Sprintf(".TH %s %s %q railyard\n.SH NAME\n%s\n", strings.ToUpper(name), m.section, m.date, escape.Replace(name+" - "+cmd.Short))
	for line := range strings.Lines(help) {
		if title, isHeading := strings.CutSuffix(line, ":\n"); isHeading && line[0] != ' ' {
			page += ".SH " + escape.Replace(strings.ToUpper(title)) + "\n.nf\n.in 0\n"
		} else {
			page += escape.Replace(line)
		}
	}
	return page
}

// escape makes roff print text as it is, so that it can be pasted into a shell.
var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`)
