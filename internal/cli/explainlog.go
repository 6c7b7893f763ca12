package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/ompilog"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// logFlags name a log of Open MPI's to judge, and shape the line to run instead.
type logFlags struct {
	path string
	variableFlags
}

// add comes after the other flags of explain, some of which it rules out.
func (l *logFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(parsed(&l.path, "FILE", notEmpty), "log", "judge the devices that Open MPI chose in this output of mpirun (- for stdin)")
	l.variableFlags.add(cmd, "that of the mpirun on PATH")
	cmdline.EitherOr(cmd, "log", "plan")
	cmdline.EitherOr(cmd, "log", "device")
}

// runLog is railyard explain --log. program is for the line to run instead, and may be empty.
func (c *explainCommand) runLog(cmd *cobra.Command, program []string) error {
	explanation, err := c.judgeLog(cmd)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("rank") {
		if _, err := explanation.Plan.Rank(c.rank); err != nil {
			return err
		}
		explanation.Ranks = slices.Clip(explanation.Ranks[c.rank : c.rank+1])
	}
	job := launch.Job{Plan: explanation.Plan, Settings: c.log.settings}
	if job.Library.Family == "" {
		// Only Open MPI writes such a log, whatever this machine has.
		if found, _ := askLibrary(cmd.Context(), "mpirun"); !found.UsesHydra() {
			job.Library = found
		}
	}
	if len(program) > 0 {
		job.Programs = []launch.Program{{Args: append([]string{findProgram(program[0])}, program[1:]...)}}
	}
	var line strings.Builder
	// The verdicts stand without the line.
	switch err := launch.Write(&line, launch.Mpirun, job); {
	case errors.Is(err, fault.TooLarge):
		cmdline.Tell(cmd, "the job is too large for one line; start it with 'railyard run' and the --hosts, --np, --map-by and --bind-to that it had")
	case err != nil:
		cmdline.Tell(cmd, "there is no line to run instead: %v", err)
	}
	explanation.Command = strings.TrimSuffix(line.String(), "\n")
	if c.output == cmdline.JSON {
		return explanation.WriteJSON(cmd.OutOrStdout())
	}
	return explanation.Print(report.NewPage(cmd.OutOrStdout()))
}

func (c *explainCommand) judgeLog(cmd *cobra.Command) (*ompilog.Explanation, error) {
	if c.log.path == "-" && c.source.topology == "-" {
		return nil, fault.Invalid.Errorf("--log and --topology cannot both read standard input; save one to a file")
	}
	job, err := c.job.read()
	if err != nil {
		return nil, err
	}
	log, err := parseInput(c.log.path, cmd.InOrStdin(), ompilog.Parse)
	if err != nil {
		return nil, err
	}
	if len(job.Hosts) == 0 && !log.NamesHosts() {
		host, err := c.source.defaultHost("name the job's hosts with --hosts")
		if err != nil {
			return nil, err
		}
		job.Hosts = []mapping.Host{{Name: host}}
	}
	if _, err := c.source.open(cmd); err != nil {
		return nil, err
	}
	ctx, cancel := c.source.bounded(cmd)
	defer cancel()
	return ompilog.Explain(ctx, log, job, c.source.topologies(cmd))
}
