package cli

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func newJobCommand() *cobra.Command {
	cmd := cmdline.Group(&cobra.Command{
		Use:   "job",
		Short: "Tell which Slurm job is on which rail",
		Example: `  railyard job list
  railyard job show 4711`,
	})
	cmd.AddCommand(newJobListCommand(), newJobShowCommand())
	return cmd
}

func newJobListCommand() *cobra.Command {
	var server serverFlags
	var output cmdline.Format
	var since time.Duration
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the jobs that hold leases, and their ports",
		Example: "  railyard job list --format json\n  railyard job list --since 24h",
		Args:    cmdline.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var query cluster.LeaseQuery
			if since > 0 {
				query.Since = time.Now().Add(-since)
			}
			leases, err := server.leases(cmd, query)
			if err != nil {
				return err
			}
			list := jobList{Jobs: slurm.Summarize(slices.DeleteFunc(leases, func(l cluster.Lease) bool {
				return (l.State == cluster.Idle || l.State == cluster.Ended) && (since == 0 || l.EndedAt.Before(query.Since))
			}))}
			if since > 0 {
				list.Summary = sumUp(list.Jobs)
			}
			return output.Print(cmd, list, list.print)
		},
	}
	cmd.Flags().Var(parsed(&since, "TIME", parseTimeout), "since", "add the jobs that ended in this time, such as 24h, and sum them all up")
	cmdline.AddFormat(cmd, &output, cmdline.Table, cmdline.JSON)
	server.add(cmd)
	return cmd
}

func newJobShowCommand() *cobra.Command {
	var server serverFlags
	var output cmdline.Format
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show a job's ports, and what the hooks did for each step",
		Example: "  railyard job show 4711\n  railyard job show 4720_3",
		Args:    cmdline.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := slurm.FindJob(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			leases, err := server.leases(cmd, cluster.LeaseQuery{Job: id, Journals: true})
			private := errors.Is(err, fault.Denied)
			if private {
				leases, err = server.leases(cmd, cluster.LeaseQuery{Job: id})
			}
			if err != nil {
				return err
			}
			record := recordOf(leases)
			if private {
				record.Steps = nil
				cmdline.Tell(cmd, "note: only the job's user and admins see its steps")
			}
			return output.Print(cmd, record, func(page *report.Page) error {
				record.write(page)
				return page.Flush()
			})
		},
	}
	cmdline.AddFormat(cmd, &output, cmdline.Table, cmdline.JSON)
	server.add(cmd)
	return cmd
}

// leases asks the server, and this machine's own spool, which is fresher and
// needs no server. For one job it returns at least one lease.
func (s *serverFlags) leases(cmd *cobra.Command, query cluster.LeaseQuery) ([]cluster.Lease, error) {
	node, err := new(spoolFlags).node(slurmHost())
	if err != nil {
		return nil, err
	}
	leases := node.Leases(query)
	if s.address() == "" && node.HasRun() {
		cmdline.Tell(cmd, "note: without a server, this shows only what ran on this machine")
	} else {
		served, err := ask(cmd, s, client.Client.Leases, query)
		if err != nil && (len(leases) == 0 || !errors.Is(err, fault.Unavailable)) {
			return nil, err
		} else if err != nil {
			cmdline.Tell(cmd, "note: this shows only what ran on this machine: %v", err)
		}
		leases = append(leases, served...)
	}
	if query.Job != 0 && len(leases) == 0 {
		return nil, fault.NotFound.Errorf("job %d is not known: its prolog has not run, or it ended longer ago than the retention; see 'railyard job list'", query.Job)
	}
	slices.SortStableFunc(leases, registry.CompareLeases)
	return slurm.LatestRuns(slices.CompactFunc(leases, func(a, b cluster.Lease) bool { return registry.CompareLeases(a, b) == 0 })), nil
}
