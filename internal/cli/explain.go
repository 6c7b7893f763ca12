package cli

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
)

type explainCommand struct {
	planFlags
	rank     int
	device   string
	output   cmdline.Format
	log      logFlags
	slurmJob string
}

func newExplainCommand() *cobra.Command {
	var c explainCommand
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Say why a rank has its ports, and not the others",
		Example: `  railyard explain -np 4 --map-by socket --bind-to core --rank 0 --device mlx4_1
  railyard explain --plan 6b38a1f09c4e5d7a2b10 --rank 17
  railyard explain --job 4711 --rank 17
  railyard explain --log job.out --topology node.xml -- ./a.out`,
		Args: c.checkArgs,
		RunE: c.run,
	}
	cmd.Flags().Var(parsed(&c.rank, "R", atLeast(0)), "rank", "the rank to explain (default 0)")
	cmd.Flags().Var(parsed(&c.device, "NAME", notEmpty), "device", "explain only this device or device:port (default every port)")
	cmdline.AddFormat(cmd, &c.output, cmdline.Text, cmdline.JSON)
	c.add(cmd)
	c.log.add(cmd)
	cmd.Flags().Var(parsed(&c.slurmJob, "ID[.STEP]", notEmpty), "job", "explain what the hooks did for this Slurm job (default step: its latest)")
	for _, other := range []string{"plan", "log", "topology", "root"} {
		cmdline.EitherOr(cmd, "job", other)
	}
	return cmd
}

// checkArgs takes a program only with --log. Any other word is a log or a device that lacks its flag.
func (c *explainCommand) checkArgs(cmd *cobra.Command, args []string) error {
	if c.log.path == "" && len(args) > 0 {
		return fault.Invalid.Errorf("unexpected argument %q; write --log before a log of Open MPI's, or --device before a device", args[0])
	}
	return programAfterDashes(cmd, args)
}

func (c *explainCommand) run(cmd *cobra.Command, args []string) error {
	if c.log.path != "" {
		return c.runLog(cmd, args)
	}
	if c.slurmJob != "" {
		return c.runJob(cmd)
	}
	plan, err := c.plan(cmd)
	if err != nil {
		return err
	}
	explanation, err := explain.Rank(plan, c.rank, c.device)
	if err != nil {
		return err
	}
	// A stored plan can be explained after its host has gone.
	if host, err := ask(cmd, &c.source, client.Client.Node, explanation.Host); err == nil {
		explanation.NameLeaves(host.Addresses)
	}
	return c.output.Print(cmd, explanation, func(page *report.Page) error { return report.Explanation(page, explanation, c.device != "") })
}
