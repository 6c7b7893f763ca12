package cmdline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
)

// NoArguments is the Args of a command that takes only flags.
func NoArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fault.Invalid.Errorf("unexpected argument %q", args[0])
	}
	return nil
}

// Arguments is the Args of a command that takes between least and most words,
// which its Use line names.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return fault.Invalid.Errorf("too few arguments: write %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return NoArguments(cmd, args[min(most, len(args)):])
	}
}

const groupAnnotation = "railyard_group"

// Group makes a command that only holds others refuse a missing or
// mistyped subcommand, which cobra would answer with help and success.
func Group(group *cobra.Command) *cobra.Command {
	group.Annotations = map[string]string{groupAnnotation: ""}
	group.SuggestionsMinimumDistance = 2
	group.Args = cobra.ArbitraryArgs
	// The flags after a mistyped command are not the mistake.
	group.FParseErrWhitelist.UnknownFlags = true
	group.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				names = append(names, sub.Name())
			}
		}
		choices := fmt.Sprintf("choose from %s, or see '%s --help'", strings.Join(names, ", "), cmd.CommandPath())
		if len(args) == 0 {
			return fault.Invalid.Errorf("no command given; %s", choices)
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fault.Invalid.Errorf("unknown command %q; did you mean '%s %s'?", args[0], cmd.CommandPath(), near[0])
		}
		for _, sub := range cmd.Commands() {
			if inner, _, _ := sub.Find(args[:1]); inner != nil && inner != sub {
				return fault.Invalid.Errorf("unknown command %q; did you mean '%s'?", args[0], inner.CommandPath())
			}
		}
		return fault.Invalid.Errorf("unknown command %q; %s", args[0], choices)
	}
	return group
}

// Hosts returns each host of some lists, such as n[1-4],m7, once and sorted. It is nil for no lists.
func Hosts(lists []string) ([]string, error) {
	if len(lists) == 0 {
		return nil, nil
	}
	hosts, err := hostlist.Expand(strings.Join(lists, ","))
	if err == nil && len(hosts) == 0 {
		err = fault.Invalid.Errorf("the list of hosts is empty; name them, such as n[1-4]")
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), err
}
