package cli

import (
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/verify"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// watchUnplanned runs the job's ranks on their planned CPUs, with the ports left to the library.
func (c *verifyCommand) watchUnplanned(cmd *cobra.Command, w watched) (*verify.Outcome, error) {
	job := w.planned
	if err := checkComparable(cmd, job.Plan); err != nil {
		return nil, err
	}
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
	return &verify.Judge(w.Run).Outcome, nil
}

// checkComparable refuses a job whose two runs would differ in their input, or whose first would use a drained port.
func checkComparable(cmd *cobra.Command, plan *placement.Plan) error {
	if input, ok := cmd.InOrStdin().(*os.File); ok {
		if info, err := input.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			return fault.Invalid.Errorf("--compare runs the job twice, and a pipe can be read only once; give it its input with <FILE, or none with </dev/null")
		}
	}
	for _, host := range plan.Hosts {
		layout := &plan.Layouts[host.Shape]
		if p := slices.Index(layout.Unusable, placement.CauseDrained); p >= 0 {
			return fault.Unsatisfiable.Errorf("without the plan the job would use %s of %s, which is drained; compare on other hosts", layout.Node.Ports()[p].Name(), host.Host)
		}
	}
	return nil
}
