package cmdline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	target      *T
	placeholder string
	choices     []T
	// synonyms holds further words for some of the choices.
	synonyms map[T]T
}

func (c *choice[T]) String() string { return string(*c.target) }
func (c *choice[T]) Type() string   { return c.placeholder }

func (c *choice[T]) Set(text string) error {
	word := cmp.Or(c.synonyms[T(text)], T(text))
	if !slices.Contains(c.choices, word) {
		return fmt.Errorf("choose from %s", Choices(c.choices))
	}
	*c.target = word
	return nil
}

func (c *choice[T]) add(cmd *cobra.Command, name, usage string) {
	*c.target = c.choices[0]
	cmd.Flags().Var(c, name, usage+": "+Choices(c.choices))
	// This fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(wordsOf(c.choices), cobra.ShellCompDirectiveNoFileComp))
}

// AddChoice adds a flag that takes one of a few words. The first is the default.
func AddChoice[T ~string](cmd *cobra.Command, target *T, name, placeholder, usage string, choices ...T) {
	(&choice[T]{target: target, placeholder: placeholder, choices: choices}).add(cmd, name, usage)
}

// Choices lists the words that a flag takes.
func Choices[T ~string](choices []T) string { return strings.Join(wordsOf(choices), ", ") }

func wordsOf[T ~string](choices []T) []string {
	return lists.Map(choices, func(choice T) string { return string(choice) })
}
