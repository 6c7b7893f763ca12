// Package cli is the railyard command: a file for each subcommand, and the
// groups of flags that they share (source.go, server.go, job.go).
//
// Every task of a job pays for building its command, so a command's
// constructor only declares flags; all work waits for its RunE.
package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
)

func newRootCommand() *cobra.Command {
	root := cmdline.Group(&cobra.Command{
		Use:   "railyard",
		Short: "Give each rank of a parallel job the right network port, and say why",
		Example: `  railyard show
  railyard plan -np 4 --map-by socket --bind-to core --format mpirun -- ./a.out
  railyard explain -np 4 --map-by socket --bind-to core --rank 0`,
	})
	cmdline.AddVersionFlag(root)
	root.AddCommand(
		newShowCommand(), newPlanCommand(), newRunCommand(), newExecCommand(), newVerifyCommand(), newProbeCommand(),
		newExplainCommand(), newNodeCommand(), newDoctorCommand(), newFabricCommand(), newAgentCommand(),
		newSlurmCommand(), newJobCommand(), newCaptureCommand(), cmdline.NewVersionCommand("railyard"),
	)
	return root
}

// Main runs the process's command line and returns its exit status.
func Main() int { return Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr) }

// Run is Main with its surroundings given.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return cmdline.Execute(ctx, root, withOwnFlags(root, args))
}

// Command returns the whole command tree.
func Command() *cobra.Command { return cmdline.WithBuiltins(newRootCommand()) }
