package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/agent"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func newAgentCommand() *cobra.Command {
	var server serverFlags
	a := agent.Agent{Poll: agent.DefaultPoll, Heartbeat: agent.DefaultHeartbeat, Rescan: agent.DefaultRescan}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Keep a server's record of this node current",
		Long: `Register this node, and report again within seconds when a port changes.
It runs until it is signalled, and waits for a server that is away.`,
		Example: "  railyard agent --server unix:///run/railyard/railyard.sock",
		Args:    cmdline.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.Name == "" && a.Root != "" {
				a.Name = hostUnder(a.Root)
			}
			a.Name = cmp.Or(a.Name, thisHost())
			if err := registry.CheckAgent(a.Name, a.Heartbeat); err != nil {
				return err
			}
			node, err := (&spoolFlags{root: a.Root}).node(a.Name)
			if err != nil {
				return err
			}
			a.Root, node.Timeout = node.Root, cmp.Or(server.timeout, a.Heartbeat+hookServerTimeout)
			a.Fabric = node.Fabric(node.Root)
			server.proof.Background = true
			c, err := server.dial()
			if err != nil {
				return err
			}
			defer c.Close()
			a.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			a.Report = func(ctx context.Context, name string, machine *topology.Machine, heartbeat time.Duration) error {
				ctx, cancel := context.WithTimeout(ctx, cmp.Or(server.timeout, defaultTimeout))
				defer cancel()
				return c.Report(ctx, name, machine, heartbeat)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			// Only one node can call on a unix socket.
			if !strings.HasPrefix(server.address(), "unix://") {
				a.StartDelay = agent.RandomStartDelay(a.Heartbeat, agent.JustBooted(a.Root))
			}
			time.AfterFunc(a.StartDelay, func() { node.Follow(ctx, c, a.Heartbeat, a.Log) })
			return a.Run(ctx)
		},
	}
	server.add(cmd)
	flags := cmd.Flags()
	flags.Var(parsed(&a.Root, "DIR", notEmpty), "root", "read sys and proc under this folder (default $RAILYARD_ROOT, or /)")
	flags.Var(parsed(&a.Name, "HOST", notEmpty), "name", "the name by which jobs ask for this node (default its own, without the domain)")
	interval := func(target *time.Duration, name, usage string) {
		flags.Var(parsed(target, "TIME", parseTimeout), name, usage+" (default "+target.String()+")")
	}
	interval(&a.Poll, "interval", "look at the ports this often")
	interval(&a.Heartbeat, "heartbeat", "tell the server this often that nothing changed; three missed make the node stale")
	interval(&a.Rescan, "rescan", "read the whole machine this often, even if no port changed")
	return cmd
}

// hostUnder returns any name that a tree gives itself, so that another node's capture does not replace this host's record.
func hostUnder(root string) string {
	machine, err := readRoot(root)
	if err != nil {
		return "" // the agent reports that when it starts
	}
	return nameOf(machine)
}
