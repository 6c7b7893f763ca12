package cli

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func newCaptureCommand() *cobra.Command {
	root := "/"
	cmd := &cobra.Command{
		Use:   "capture DIR",
		Short: "Save this node's hardware in a folder that --root reads anywhere",
		Long: `Save the files of /sys and /proc that railyard reads, for a bug report or to
plan and run doctor away from the node. They hold the host name and the RDMA
ports' addresses and subnets, and nothing about users, jobs or other networks.`,
		Example: `  railyard capture n17 && tar -czf n17.tgz n17
  railyard show --root n17`,
		Args: cmdline.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" || args[0] == "-" {
				return fault.Invalid.Errorf("a capture is a folder; name a new one")
			}
			if err := sysfs.Capture(root, args[0]); err != nil {
				return err
			}
			cmdline.Tell(cmd, "saved in %s; read it with --root", args[0])
			return nil
		},
	}
	cmd.Flags().Var(parsed(&root, "DIR", notEmpty), "root", "read a saved / that holds sys and proc (default this machine)")
	return cmd
}
