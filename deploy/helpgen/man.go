package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/lists"
)

// manual is what the pages of one program share.
type manual struct {
	section, date string
	// other is the page of the other program.
	other string
}

// page returns a command's help as roff.
// Cobra's own generator is not used: it reads help as Markdown, and leaves out the names of the flags' values.
func (m manual) page(cmd *cobra.Command) string {
	name := cmdline.PageName(cmd)
	var commands, options, examples string
	for _, sub := range subcommands(cmd) {
		commands += entry(sub.Name(), sub.Short+". See "+m.pageOf(sub)+".")
	}
	// Only pflag knows which defaults are worth showing, so its lines are taken apart.
	for line := range strings.Lines(cmd.LocalFlags().FlagUsages() + cmd.InheritedFlags().FlagUsages()) {
		flag, meaning, _ := strings.Cut(strings.TrimSpace(line), "  ")
		options += entry(flag, meaning)
	}
	for line := range strings.Lines(cmd.Example) {
		examples += ".HP\n" + text(line)
	}
	related := m.other
	if cmd.HasParent() {
		related = m.pageOf(cmd.Parent())
	}
	return fmt.Sprintf(".TH %s %s %q railyard\n.nh\n.ad l\n", strings.ToUpper(name), m.section, m.date) +
		section("NAME", text(name+" - "+cmd.Short)) +
		section("SYNOPSIS", strings.Join(lists.Map(cmdline.Synopsis(cmd), text), ".br\n")) +
		section("DESCRIPTION", text(cmp.Or(cmd.Long, cmd.Short+"."))) +
		section("COMMANDS", commands) +
		section("OPTIONS", options) +
		sections(cmdline.Reference(cmd)) +
		section("EXAMPLES", examples) +
		section("SEE ALSO", text(related)+".PP\n"+text("The manual, which starts at /usr/share/doc/railyard/README.md."))
}

func (m manual) pageOf(cmd *cobra.Command) string {
	return cmdline.PageName(cmd) + "(" + m.section + ")"
}

// sections turns a command's reference, laid out as cmdline.Reference says, into roff.
func sections(reference string) (roff string) {
	lines := strings.Split(reference, "\n")
	for i, line := range lines[:len(lines)-1] {
		words := strings.TrimSpace(line)
		term, meaning, onOneLine := strings.Cut(words, "  ")
		switch {
		case line == "":
			roff += ".PP\n"
		case line[0] != ' ':
			roff += ".SH\n" + text(strings.ToUpper(strings.TrimSuffix(line, ":")))
		case continues(line):
			roff += text(words)
		case strings.HasPrefix(words, "- "):
			roff += ".IP \\(bu 2\n" + text(words[2:])
		case onOneLine || continues(lines[i+1]):
			roff += entry(term, meaning)
		default:
			roff += text(words)
		}
	}
	return roff
}

func continues(line string) bool { return strings.HasPrefix(line, "   ") }

func section(title, body string) string {
	if body == "" {
		return ""
	}
	return ".SH " + title + "\n" + body
}

func entry(term, meaning string) string { return ".TP 4\n.B\n" + text(term) + text(meaning) }

// text returns lines that roff prints as they are, so that they can be pasted into a shell.
func text(plain string) string {
	if plain = strings.TrimSpace(plain); plain == "" {
		return ""
	}
	return escape.Replace("\n" + plain)[1:] + "\n"
}

var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`, "\n.", "\n"+`\&.`)
