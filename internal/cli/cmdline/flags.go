package cmdline

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// explainFlagError rewords the flag parser's errors, and names the flag that was likely meant.
func explainFlagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s %.60q: %w", bad.GetFlag().Name, bad.GetValue(), bad.Unwrap())
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	// Cobra's matcher works on commands only.
	names := &cobra.Command{SuggestionsMinimumDistance: 2}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		names.AddCommand(&cobra.Command{Use: flag.Name, Hidden: flag.Hidden, Run: func(*cobra.Command, []string) {}})
	})
	if near := names.SuggestionsFor(unknown.GetSpecifiedName()); len(near) > 0 && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("%w (did you mean --%s?)", err, strings.Join(near, " or --"))
	}
	if cmd.Flags().Lookup("launcher-args") != nil {
		return fmt.Errorf("%w; if it is your launcher's, put it in --launcher-args", err)
	}
	return err
}

const excludesAnnotation = "railyard_excludes"

// EitherOr declares that two flags cannot be given together. Cobra's own groups say so in words that nobody can read.
func EitherOr(cmd *cobra.Command, one, other string) {
	_ = cmd.Flags().SetAnnotation(one, excludesAnnotation+other, []string{other}) // fails only for a missing flag
}

func checkEitherOr(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		flags.Visit(func(other *pflag.Flag) {
			if flag.Annotations[excludesAnnotation+other.Name] != nil {
				err = fmt.Errorf("give --%s or --%s, not both", flag.Name, other.Name)
			}
		})
	})
	return err
}
