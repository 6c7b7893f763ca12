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
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
)

type subcommand struct {
	name  string
	build func() *cobra.Command
}

var subcommands = []subcommand{
	{"show", newShowCommand},
	{"plan", newPlanCommand},
	{"run", newRunCommand},
	{"exec", newExecCommand},
	{"verify", newVerifyCommand},
	{"probe", newProbeCommand},
	{"explain", newExplainCommand},
	{"node", newNodeCommand},
	{"doctor", newDoctorCommand},
	{"fabric", newFabricCommand},
	{"agent", newAgentCommand},
	{"slurm", newSlurmCommand},
	{"job", newJobCommand},
	{"capture", newCaptureCommand},
	{"version", newVersionCommand},
}

// newRootCommand builds only the subcommand that args start with, or else all.
// Building all takes about as long as railyard is ahead of hwloc-calc on a small export.
func newRootCommand(args ...string) *cobra.Command {
	root := cmdline.Group(&cobra.Command{
		Use:   "railyard",
		Short: "Give each rank of a parallel job the right network port, and say why",
		Example: `  railyard show
  railyard plan -np 4 --map-by socket --bind-to core --format mpirun -- ./a.out
  railyard explain -np 4 --map-by socket --bind-to core --rank 0`,
	})
	cmdline.AddVersionFlag(root)
	if len(args) > 0 {
		if at := slices.IndexFunc(subcommands, func(s subcommand) bool { return s.name == args[0] }); at >= 0 {
			root.AddCommand(subcommands[at].build())
			root.CompletionOptions.DisableDefaultCmd = true
			return root
		}
	}
	for _, subcommand := range subcommands {
		root.AddCommand(subcommand.build())
	}
	return root
}

// Main runs the process's command line and returns its exit status.
func Main() int { return Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr) }

// Run is Main with its surroundings given.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand(args...)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return cmdline.Execute(ctx, root, withOwnFlags(root, args))
}

// Command returns the whole command tree.
func Command() *cobra.Command { return cmdline.WithBuiltins(newRootCommand()) }

func newVersionCommand() *cobra.Command { return cmdline.NewVersionCommand("railyard") }
