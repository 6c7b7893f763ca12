// Package daemon is the railyardd command.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/server"
)

// Main runs the process's command line and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// A second signal ends the process without waiting for calls to finish.
	context.AfterFunc(ctx, stop)

	return cmdline.Execute(ctx, newRootCommand(), os.Args[1:])
}

type flags struct {
	store storeFlags
	kept  retentionFlags
	servingFlags
}

// Command returns the whole command tree.
func Command() *cobra.Command { return cmdline.WithBuiltins(newRootCommand()) }

func newRootCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:     "railyardd",
		Short:   "Keep a cluster's nodes and plan jobs on them",
		Example: "  railyardd --listen unix:///tmp/railyard.sock --data /tmp/railyard",
		Args:    cmdline.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(cmd.Context(), f, f.logger(cmd.ErrOrStderr()))
		},
	}
	cmdline.AddVersionFlag(cmd)
	cmd.AddCommand(newCertsCommand(), newBackupCommand(), newRestoreCommand(), cmdline.NewVersionCommand("railyardd"))
	f.add(cmd)
	f.store.add(cmd.Flags())
	f.kept.add(cmd.Flags())
	return cmd
}

func serve(ctx context.Context, f flags, log *slog.Logger) error {
	// A reload that is asked for during start-up must not end the process.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	// What can be refused without touching the disk is refused first.
	if err := cmp.Or(f.store.check(), f.kept.check()); err != nil {
		return err
	}
	options, err := f.serverOptions()
	if err != nil {
		return err
	}
	options.Log, options.Data, options.Etcd = log, f.store.data, server.Etcd(f.store.etcd)
	options.Retention, options.UserQuota, options.TotalQuota = f.kept.age, int64(f.kept.userMiB)<<20, int64(f.kept.totalMiB)<<20
	s, err := server.Open(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(f.run(ctx, s, log, hangUps), s.Close())
}
