package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// runJob explains a task of a Slurm job. Without --rank, it first says what the hooks did for every step.
func (c *explainCommand) runJob(cmd *cobra.Command) error {
	if given := jobFlagsGiven(cmd); len(given) > 0 {
		return fault.Invalid.Errorf("--job explains what has run; drop it, or drop %s", strings.Join(given, " and "))
	}
	name, step, hasStep := strings.Cut(c.slurmJob, ".")
	if _, err := atLeast(0)(step); hasStep && step != "batch" && err != nil {
		return fault.Invalid.Errorf("--job %.60q: write the step as a number or batch, as in 4711.0", c.slurmJob)
	}
	id, err := slurm.FindJob(cmd.Context(), name)
	if err != nil {
		return err
	}
	leases, err := c.source.leases(cmd, cluster.LeaseQuery{Job: id, Journals: true})
	if err != nil {
		return err
	}
	record, whole := recordOf(leases), !cmd.Flags().Changed("rank")
	answer, err := slurm.Explain(leases, slurm.Question{Step: step, Rank: c.rank, Device: c.device})
	if errors.Is(err, fault.NotFound) && whole && step == "" && c.device == "" {
		answer = &slurm.Answer{Job: record.ID, Explanation: &explain.Explanation{Summary: "There is no record of rank 0.", NUMA: []int{}, Ports: []explain.Port{}}}
	} else if err != nil {
		return err
	}
	if c.output == cmdline.JSON {
		return report.JSON(cmd.OutOrStdout(), struct {
			*slurm.Answer
			Hosts []slurm.JobHost `json:"hosts"`
			Steps []slurm.Tasks   `json:"steps"`
		}{answer, record.Hosts, record.Steps})
	}
	page := report.NewPage(cmd.OutOrStdout())
	if whole {
		record.write(page)
		page.Gap()
	}
	return report.Explanation(page, answer.Explanation, c.device != "")
}
