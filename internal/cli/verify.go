package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/diagnose/verify"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

type verifyCommand struct {
	runFlags
	asIs       bool
	compare    bool
	output     cmdline.Format
	reportFile string
}

func newVerifyCommand() *cobra.Command {
	var c verifyCommand
	cmd := &cobra.Command{
		Use:   "verify [flags] -- PROGRAM [ARGS]",
		Short: "Run a job, and tell from the counters which ports it really used",
		Example: `  railyard verify --hosts n1,n2 --map-by socket -- ./a.out
  railyard verify --hosts 'n[1-8]' --format json --report verdict.json -- ./a.out
  railyard verify --as-is -- mpirun -H n1:4,n2:4 ./a.out`,
		Args: programAfterDashes,
		RunE: c.run,
	}
	cmd.Flags().BoolVar(&c.asIs, "as-is", false, "watch your own launch command, unchanged, in place of a plan")
	cmd.Flags().BoolVar(&c.compare, "compare", false, "run the job twice, without the plan and with it, and give both times")
	cmdline.EitherOr(cmd, "as-is", "compare")
	cmdline.AddFormat(cmd, &c.output, cmdline.Table, cmdline.JSON)
	cmd.Flags().Var(parsed(&c.reportFile, "FILE", notEmpty), "report", "write the report here, or to stdout for - (default stderr, as stdout is the program's)")
	c.add(cmd)
	return cmd
}

// watched is a job that is ready to start.
type watched struct {
	verify.Run
	job *exec.Cmd
	// planned is what job starts, unless that is the user's own command.
	planned launch.Job
	// reader reads the counters of the job's hosts.
	reader      []string
	interrupted bool
	// own is the user's command under --as-is, if its launcher is known.
	own *verify.Command
}

func (c *verifyCommand) run(cmd *cobra.Command, args []string) error {
	prepare := c.planned
	if c.asIs {
		prepare = c.unchanged
	}
	// The path is absolute, as the ranks may start in another folder. If that fails, so does reading the machine.
	root, _ := filepath.Abs(c.source.rootDir())
	w, err := prepare(cmd, args, verify.Reader(root))
	if err != nil {
		return err
	}
	out, closeReport, err := c.openReport(cmd)
	if err != nil {
		return err
	}
	w.Settings = c.launch.settings
	var without *verify.Outcome
	if c.compare {
		without, err = c.watchUnplanned(cmd, *w)
	}
	if err == nil {
		err = c.watch(cmd, w)
	}
	if err != nil {
		return errors.Join(err, closeReport())
	}
	result := verify.Judge(w.Run)
	result.Without = without
	if w.own != nil && result.LeftRailsIdle() {
		result.Command = c.improved(w, result.Verdict())
	}
	write := result.Print
	if c.output == cmdline.JSON {
		write = result.JSON
	}
	switch err := errors.Join(write(out), closeReport()); {
	case err != nil:
		return err
	case w.Status != 0:
		return cmdline.ExitStatus(w.Status)
	case result.Verdict().Blames():
		return cmdline.Failed
	}
	return nil
}

// openReport comes before the job, so that a bad path does not cost a run.
func (c *verifyCommand) openReport(cmd *cobra.Command) (out io.Writer, done func() error, err error) {
	switch c.reportFile {
	case "":
		return cmd.ErrOrStderr(), func() error { return nil }, nil
	case "-":
		return cmd.OutOrStdout(), func() error { return nil }, nil
	}
	file, err := os.Create(c.reportFile)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; name a --report in a folder that you may write to", err)
	}
	return file, file.Close, nil
}

// planned prepares the job as run does.
func (c *verifyCommand) planned(cmd *cobra.Command, args, reader []string) (*watched, error) {
	if len(args) > 0 && verify.IsLauncher(args[0]) {
		return nil, fault.Invalid.Errorf("%s would be started on every rank; add --as-is to watch your own command, or name only the program", args[0])
	}
	job, err := c.launchJob(cmd, args)
	if err != nil {
		return nil, err
	}
	launcher, err := c.command(cmd, job)
	if err != nil {
		return nil, err
	}
	start, err := c.onEachHost(cmd, lists.Map(job.Plan.Hosts, func(h mapping.Placement) string { return h.Host }))
	return &watched{Run: verify.Run{Plan: job.Plan}, job: launcher, planned: job, reader: append(start, reader...)}, err
}

// watch runs the job between two readings. A reading that fails does not keep the job from running.
func (c *verifyCommand) watch(cmd *cobra.Command, w *watched) (err error) {
	read := func(when string) verify.Reading {
		reading, err := verify.Take(cmd.Context(), w.reader)
		if errors.Is(err, hostscript.ErrInterrupted) {
			w.interrupted = true
		} else if err != nil {
			cmdline.Tell(cmd, "reading the counters %s the job: %v", when, err)
		}
		return reading
	}
	w.LaunchHost, _ = os.Hostname() // without it, no host is the launcher's
	if w.Before = read("before"); w.interrupted {
		return hostscript.ErrInterrupted
	}
	w.job.Stdin, w.job.Stdout, w.job.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	started := time.Now()
	if w.Status, w.interrupted, err = hostscript.Supervise(w.job); err != nil {
		return fmt.Errorf("cannot start %s: %w", w.job.Path, err)
	}
	w.Took = time.Since(started)
	if len(w.Before) == 0 {
		return nil
	}
	w.After = read("after")
	if w.own != nil {
		if w.Plan, err = c.planFor(cmd, w.Before); err != nil {
			cmdline.Tell(cmd, "there is no plan to compare with: %v", err)
		}
	}
	return nil
}
