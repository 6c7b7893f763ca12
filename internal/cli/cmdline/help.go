package cmdline

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// Synopsis returns the ways to call a command.
func Synopsis(cmd *cobra.Command) (forms []string) {
	if _, onlyHoldsOthers := cmd.Annotations[groupAnnotation]; !onlyHoldsOthers {
		forms = append(forms, cmd.UseLine())
	}
	if cmd.HasAvailableSubCommands() {
		forms = append(forms, cmd.CommandPath()+" COMMAND [flags]")
	}
	return forms
}

// writeUsage is cobra's usage text with long lines wrapped.
func writeUsage(cmd *cobra.Command) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n", strings.Join(Synopsis(cmd), "\n  "))
	if cmd.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", cmd.Example)
	}
	if cmd.HasAvailableSubCommands() {
		text.WriteString("\nCommands:\n")
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				text.WriteString(report.Wrap(fmt.Sprintf("  %-*s ", sub.NamePadding(), sub.Name()), sub.Short))
			}
		}
	}
	if cmd.HasAvailableFlags() {
		fmt.Fprintf(&text, "\nFlags:\n%s", cmd.Flags().FlagUsagesWrapped(report.Width))
	}
	if reference := Reference(cmd); reference != "" {
		text.WriteString("\n" + reference)
	}
	_, err := io.WriteString(cmd.OutOrStderr(), text.String())
	return err
}

// WithBuiltins completes a command tree with its help, and with cobra's own commands, given examples and exit codes like the others'.
func WithBuiltins(root *cobra.Command) *cobra.Command {
	root.SetUsageFunc(writeUsage)
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	program := root.Name()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			Group(cmd)
			cmd.Long, cmd.Example = "", "  source <("+program+" completion bash)"
			for _, shell := range cmd.Commands() {
				shell.Long, shell.Example = "", fmt.Sprintf("  %s completion %s > %[1]s.%[2]s", program, shell.Name())
			}
		case "help":
			cmd.Example = "  " + program + " help version"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, unknown, _ := root.Find(args)
				return NoArguments(root, unknown)
			}
		}
	}
	return root
}
