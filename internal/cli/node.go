package cli

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/hostlist"
)

func newNodeCommand() *cobra.Command {
	cmd := cmdline.Group(&cobra.Command{
		Use:   "node",
		Short: "Register, compare and drain a cluster's nodes",
		Example: `  railyard node register --topology exports/
  railyard node diff`,
	})
	cmd.AddCommand(newRegisterCommand(), newListCommand(), newDiffCommand(), newDrainCommand(), newResumeCommand(), newRemoveCommand())
	return cmd
}

func newDrainCommand() *cobra.Command {
	var change changeFlags
	var reason string
	cmd := &cobra.Command{
		Use:   "drain HOSTS PORTS",
		Short: "Keep ports, by name or PCI address, out of new jobs",
		Example: `  railyard node drain n17 mlx5_1:1 --reason 'cable flaps, ticket 4711'
  railyard node drain 'n[1-32]' mlx5_2,0000:c1:00.0 --reason 'leaf switch upgrade'`,
		Args: cmdline.Arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var mu sync.Mutex
			var cutOff []string
			err := change.apply(cmd, args[:1], "drained "+args[1]+" on", func(ctx context.Context, c client.Client, host string) error {
				if err := c.Drain(ctx, host, args[1], reason); err != nil {
					return err
				}
				// The drain stands even if the node cannot be read back.
				if node, err := c.Node(ctx, host); err == nil && len(placement.LastPortsDrained(node.Topology)) > 0 {
					mu.Lock()
					defer mu.Unlock()
					cutOff = append(cutOff, host)
				}
				return nil
			})
			if cutOff != nil {
				slices.SortFunc(cutOff, hostlist.Compare)
				cmdline.Tell(cmd, "warning: no usable port is left on %[1]s, so jobs there must use a drained port or a far slower network; "+
					"drain the node in the scheduler too, as with 'scontrol update nodename=%[1]s state=drain reason=network'", hostlist.Compress(cutOff))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, in `TEXT` that explain and node list will quote")
	change.add(cmd)
	return cmd
}

func newResumeCommand() *cobra.Command {
	var change changeFlags
	cmd := &cobra.Command{
		Use:     "resume HOSTS PORTS",
		Short:   "Let new jobs use drained ports again",
		Example: "  railyard node resume n17 mlx5_1:1",
		Args:    cmdline.Arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return change.apply(cmd, args[:1], "resumed "+args[1]+" on", func(ctx context.Context, c client.Client, host string) error {
				return c.Resume(ctx, host, args[1])
			})
		},
	}
	change.add(cmd)
	return cmd
}

func newRemoveCommand() *cobra.Command {
	var change changeFlags
	cmd := &cobra.Command{
		Use:     "remove HOSTS",
		Short:   "Make the server forget hosts and their drains",
		Example: "  railyard node remove 'n[17-18]'",
		Args:    cmdline.Arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			return change.apply(cmd, args, "removed", func(ctx context.Context, c client.Client, host string) error {
				return c.RemoveNode(ctx, host)
			})
		},
	}
	change.add(cmd)
	return cmd
}

// changeFlags are those of a command that changes hosts on a server.
type changeFlags struct {
	serverFlags
	output cmdline.Format
}

func (f *changeFlags) add(cmd *cobra.Command) {
	cmdline.AddFormat(cmd, &f.output, cmdline.Text, cmdline.JSON)
	f.serverFlags.add(cmd)
}

// apply makes one call for each host of some lists, and prints those for which it is done.
func (f *changeFlags) apply(cmd *cobra.Command, lists []string, what string, change func(context.Context, client.Client, string) error) error {
	hosts, err := cmdline.Hosts(lists)
	if err != nil {
		return err
	}
	server, err := f.open(cmd)
	if err != nil {
		return err
	}
	return forEachHost(hosts, progressScreen(cmd), func(host string) error {
		ctx, cancel := f.bounded(cmd)
		defer cancel()
		return change(ctx, server, host)
	}).finish(cmd, f.output, what)
}
