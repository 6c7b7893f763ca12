// Package cmdline is what railyard and railyardd share, so that their help,
// messages, common flags and exit statuses agree.
package cmdline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// ExitStatus is the error of a command that has said all there is to say, and
// only needs the process to end with this status.
type ExitStatus int

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// The statuses of a command that does not succeed.
const (
	Failed    ExitStatus = 1
	wrongCall ExitStatus = 2
)

// Execute runs a command line, tells what went wrong, and returns the exit status. args must not be nil.
func Execute(ctx context.Context, root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	WithBuiltins(root).SetArgs(args)

	// Cobra's errors have no type, so any that comes before the command starts to run is taken for a wrong call.
	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := checkEitherOr(cmd.Flags())
		accepted = err == nil
		return err
	}
	root.SetFlagErrorFunc(explainFlagError)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	if !accepted {
		err = seeHelp(cmd, err)
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, fault.Unavailable) && cmd.Flags().Lookup("timeout") != nil {
		err = errors.New("the work was not done in time; allow it more with --timeout")
	}
	Tell(cmd, "%v", err)
	if errors.Is(err, fault.Invalid) {
		return int(wrongCall)
	}
	return int(Failed)
}

func seeHelp(cmd *cobra.Command, wrong error) error {
	return fault.Invalid.Errorf("%w; see '%s --help'", wrong, cmd.CommandPath())
}

// ForgiveWrongCalls makes a command that takes only flags answer a wrong call
// with refuse in place of its Run, and still exit 0.
func ForgiveWrongCalls(cmd *cobra.Command, refuse func(*cobra.Command, error)) {
	run := cmd.Run
	cmd.Args = cobra.ArbitraryArgs
	cmd.PersistentPreRun = func(*cobra.Command, []string) {} // in place of Execute's checks
	cmd.Run = func(cmd *cobra.Command, args []string) {
		if err := cmp.Or(NoArguments(cmd, args), checkEitherOr(cmd.Flags())); err != nil {
			refuse(cmd, seeHelp(cmd, err))
			return
		}
		run(cmd, args)
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		refuse(cmd, seeHelp(cmd, explainFlagError(cmd, err)))
		return nil
	})
}

// Tell writes one message to standard error. Escapes in it, as from a file's name, are spelled out.
func Tell(cmd *cobra.Command, format string, args ...any) {
	lines := lists.Map(strings.Split(fmt.Sprintf(format, args...), "\n"), report.Printable)
	fmt.Fprintln(cmd.ErrOrStderr(), cmd.Root().Name()+":", strings.Join(lines, "\n"))
}
