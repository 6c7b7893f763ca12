package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/libraryrules"
	"github.com/railyard-hpc/railyard/internal/render/picture"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
)

type planCommand struct {
	planFlags
	launch  launchFlags
	output  cmdline.Format
	compare bool
}

func newPlanCommand() *cobra.Command {
	var c planCommand
	cmd := &cobra.Command{
		Use:   "plan [flags] [-- PROGRAM [ARGS]]",
		Short: "Give each rank of a job its host, CPUs and ports",
		Example: `  railyard plan -np 4 --map-by socket --bind-to core
  railyard plan --topology node.xml --hosts 'n[1-64]' --format json
  railyard plan -np 4 --map-by socket --format mpirun -- ./a.out`,
		Args: programAfterDashes,
		RunE: c.run,
	}
	cmdline.AddFormat(cmd, &c.output, append([]cmdline.Format{cmdline.Table, cmdline.JSON, cmdline.SVG}, launchFormats()...)...)
	cmd.Flags().BoolVar(&c.compare, "compare", false, "also model the job under the rules of openib, Open MPI's OFI, MPICH and UCX")
	c.add(cmd)
	c.launch.add(cmd)
	return cmd
}

// programAfterDashes is the Args of a command whose only words are a program and its arguments.
func programAfterDashes(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return fault.Invalid.Errorf("unexpected argument %q; write -- before a program", args[0])
	}
	return nil
}

func (c *planCommand) run(cmd *cobra.Command, args []string) error {
	if c.compare && c.output != cmdline.Table && c.output != cmdline.JSON {
		return fault.Invalid.Errorf("--format %s has no room for --compare; use --format table or json", c.output)
	}
	if slices.Contains(launchFormats(), c.output) {
		return c.launch.print(cmd, &c.planFlags, launch.Format(c.output), args)
	}
	if c.launch.rankfile != "" {
		return fault.Invalid.Errorf("--rankfile writes a file for --format mpirun, not %s; to read one, use --from-rankfile", c.output)
	}
	c.launch.sizeJob(&c.planFlags, args)
	plan, err := c.plan(cmd)
	if err != nil {
		return err
	}
	var compared []libraryrules.Result
	if c.compare {
		compared = libraryrules.Compare(plan)
	}
	out := cmd.OutOrStdout()
	switch c.output {
	case cmdline.JSON:
		return report.PlanJSON(out, plan, explain.Notes(plan, time.Now()), compared)
	case cmdline.SVG:
		defer tellNotes(cmd, plan)
		return picture.Plan(out, plan, time.Now())
	default:
		defer tellNotes(cmd, plan)
		page := report.NewPage(out)
		if err := report.Plan(page, plan); err != nil || !c.compare {
			return err
		}
		return report.Comparison(page, compared)
	}
}
