package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/verify"
)

// watchUnplanned runs the job's ranks on their planned CPUs, with the ports left to the library.
func (c *verifyCommand) watchUnplanned(cmd *cobra.Command, w watched) (*verify.Report, error) {
	job := w.planned
	job.Plan = verify.WithoutPorts(job.Plan)
	var err error
	if w.job, err = c.command(cmd, job); err != nil {
		return nil, err
	}
	if c.usesSrun() {
		w.job.Env = append(w.job.Env, "RAILYARD_POLICY=off") // or the hooks would choose
	}
	// The next run reads the same input, if that is a file.
	if input, ok := cmd.InOrStdin().(io.Seeker); ok {
		if start, err := input.Seek(0, io.SeekCurrent); err == nil {
			defer func() { _, _ = input.Seek(start, io.SeekStart) }()
		}
	}
	cmdline.Tell(cmd, "running the job without the plan")
	if err := c.watch(cmd, &w); err != nil {
		return nil, err
	}
	if w.interrupted {
		return nil, cmdline.ExitStatus(max(w.Status, 1))
	}
	cmdline.Tell(cmd, "running the job with the plan")
	return verify.Judge(w.Run), nil
}
