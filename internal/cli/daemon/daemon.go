// Package daemon is the railyardd command.
package daemon

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
)

// Main runs the process's command line and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// A second signal ends the process without waiting for calls to finish.
	context.AfterFunc(ctx, stop)

	return cmdline.Execute(ctx, newRootCommand(), os.Args[1:])
}

// Command returns the whole command tree.
func Command() *cobra.Command { return cmdline.WithBuiltins(newRootCommand()) }

func newRootCommand() *cobra.Command {
	var f servingFlags
	cmd := &cobra.Command{
		Use:     "railyardd",
		Short:   "Keep a cluster's nodes and plan jobs on them",
		Example: "  railyardd --listen unix:///tmp/railyard.sock --data /tmp/railyard",
		Args:    cmdline.NoArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.serve(cmd.Context(), f.logger(cmd.ErrOrStderr())) },
	}
	cmdline.AddVersionFlag(cmd)
	cmd.AddCommand(newCertsCommand(), newBackupCommand(), newRestoreCommand(), cmdline.NewVersionCommand("railyardd"))
	f.add(cmd)
	return cmd
}
