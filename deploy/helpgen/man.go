package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
)

// manual is what the pages of one program share. Cobra's own generator is not
// used: it reads help as Markdown, and leaves out the names of the flags' values.
type manual struct {
	section, date string
	// other is the page of the other program.
	other string
}

func (m manual) reference(cmd *cobra.Command) string {
	return cmdline.PageName(cmd) + "(" + m.section + ")"
}

// page returns a command's help as roff.
func (m manual) page(cmd *cobra.Command) string {
	var page strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&page, ".SH %s\n%s", title, body)
		}
	}
	fmt.Fprintf(&page, ".TH %s %s %q railyard\n.nh\n.ad l\n", strings.ToUpper(cmdline.PageName(cmd)), m.section, m.date)
	section("NAME", text(cmdline.PageName(cmd)+" - "+cmd.Short))
	section("SYNOPSIS", synopsis(cmd))
	section("DESCRIPTION", paragraphs(cmp.Or(cmd.Long, cmd.Short+".")))
	section("COMMANDS", m.commands(cmd))
	section("OPTIONS", options(cmd))
	page.WriteString(sections(cmdline.Reference(cmd)))
	section("EXAMPLES", examples(cmd))
	related := m.other
	if cmd.HasParent() {
		related = m.reference(cmd.Parent())
	}
	section("SEE ALSO", text(related)+".PP\n"+text("The manual, which starts at /usr/share/doc/railyard/README.md."))
	return page.String()
}

func synopsis(cmd *cobra.Command) string {
	var forms []string
	// A command that only holds others takes no flags of its own, but for --version.
	if !cmd.HasAvailableSubCommands() || cmd.HasAvailableLocalFlags() {
		forms = append(forms, text(cmd.UseLine()))
	}
	if cmd.HasAvailableSubCommands() {
		forms = append(forms, text(cmd.CommandPath()+" COMMAND [flags]"))
	}
	return strings.Join(forms, ".br\n")
}

func (m manual) commands(cmd *cobra.Command) string {
	var list strings.Builder
	for _, sub := range subcommands(cmd) {
		list.WriteString(entry(sub.Name(), sub.Short+". See "+m.reference(sub)+"."))
	}
	return list.String()
}

func options(cmd *cobra.Command) string {
	var list strings.Builder
	add := func(flag *pflag.Flag) {
		// Only pflag knows which defaults are worth showing, so its line is taken apart.
		var alone pflag.FlagSet
		alone.AddFlag(flag)
		if name, meaning, shown := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "   "); shown {
			list.WriteString(entry(name, meaning))
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return list.String()
}

func examples(cmd *cobra.Command) string {
	var list strings.Builder
	for line := range strings.Lines(cmd.Example) {
		list.WriteString(".HP\n" + text(strings.TrimSpace(line)))
	}
	return list.String()
}

// sections turns a command's reference, laid out as cmdline.Reference says, into roff.
func sections(reference string) string {
	var roff strings.Builder
	lines := strings.Split(reference, "\n")
	for i, line := range lines[:len(lines)-1] {
		words := strings.TrimSpace(line)
		term, meaning, onOneLine := strings.Cut(words, "  ")
		switch {
		case line == "":
			roff.WriteString(".PP\n")
		case line[0] != ' ':
			roff.WriteString(".SH\n" + text(strings.ToUpper(strings.TrimSuffix(line, ":"))))
		case continues(line):
			roff.WriteString(text(words))
		case strings.HasPrefix(words, "- "):
			roff.WriteString(".IP \\(bu 2\n" + text(words[2:]))
		case onOneLine:
			roff.WriteString(entry(term, strings.TrimSpace(meaning)))
		case continues(lines[i+1]):
			roff.WriteString(".TP\n.B\n" + text(words))
		default:
			roff.WriteString(text(words))
		}
	}
	return roff.String()
}

func continues(line string) bool { return strings.HasPrefix(line, "   ") }

func entry(term, meaning string) string { return ".TP\n.B\n" + text(term) + text(meaning) }

func paragraphs(help string) string {
	var body []string
	for paragraph := range strings.SplitSeq(help, "\n\n") {
		body = append(body, text(paragraph))
	}
	return strings.Join(body, ".PP\n")
}

// text returns lines that roff prints as they are, so that they can be pasted into a shell.
func text(plain string) string {
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`, "\n.", "\n"+`\&.`)
	return escape.Replace("\n" + plain)[1:] + "\n"
}
