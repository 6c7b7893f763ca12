package cli

import (
	"os"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/diagnose/verify"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// unchanged prepares the user's own command.
func (c *verifyCommand) unchanged(cmd *cobra.Command, args, reader []string) (*watched, error) {
	if len(args) == 0 {
		return nil, fault.Invalid.Errorf("no command given; write it after --, as in '%s --as-is -- mpirun -np 4 ./a.out'", cmd.CommandPath())
	}
	placing := []string{
		"hosts", "hostfile", "np", "npernode", "ppn", "map-by", "bind-to", "from-rankfile", "oversubscribe", "cpu-set",
		"plan", "launcher", "launcher-args", "program", "rankfile", "exec",
	}
	if i := slices.IndexFunc(placing, cmd.Flags().Changed); i >= 0 {
		return nil, fault.Invalid.Errorf("--as-is leaves the job to your own command; drop --%s, or drop --as-is", placing[i])
	}
	w := &watched{Run: verify.Run{AsIs: true}, job: exec.Command(args[0], args[1:]...), reader: slices.Concat(hostscript.Here(), reader)}
	if w.job.Err != nil {
		return nil, fault.NotFound.Errorf("cannot find %s; load your MPI's module, or give its path", args[0])
	}
	library := &c.launch.settings.Library
	own, err := verify.ParseCommand(args, func(launcher string) bool {
		if library.Family == "" {
			*library, _ = askLibrary(cmd.Context(), launcher) // else it is taken for Open MPI
		}
		return library.UsesHydra()
	})
	switch {
	case err != nil:
		return nil, ifMissing(err, "check the path")
	case own == nil:
		cmdline.Tell(cmd, "%s is not mpirun, mpiexec or srun, so only this host is watched", args[0])
		w.Partial = true
	case own.LeavesHostsToSlurm() && os.Getenv("SLURM_JOB_ID") == "":
		return nil, fault.Invalid.Errorf("outside an allocation srun gets other hosts each time; run this under salloc or sbatch, or name the hosts with srun's -w")
	default:
		w.own, w.reader = own, own.Running(reader)
		if c.source.topology != "" {
			_, err = c.source.open(cmd) // before the job, so that a bad file does not cost a run
		}
	}
	return w, err
}

// planFor plans the ranks where the user's command puts them.
func (c *verifyCommand) planFor(cmd *cobra.Command, reading verify.Reading) (*placement.Plan, error) {
	mapped, err := reading.Mapped(c.source.topologies(cmd))
	if err != nil {
		return nil, err
	}
	return placement.SolveMapped(cmd.Context(), mapped, c.job.options)
}

// improved returns the line that would use the idle rails. Narrowing the devices would not get a job off TCP.
func (c *verifyCommand) improved(w *watched, verdict verify.Verdict) string {
	job := launch.Job{Plan: w.Plan, Settings: c.launch.settings}
	if (verdict == verify.TCP || verdict == verify.IPoIB) && job.Transport == launch.TransportAuto {
		job.Transport = launch.TransportUCX
		if w.Plan != nil {
			if _, err := launch.NewEnvironment(w.Plan, job.Settings); err != nil {
				return ""
			}
		}
	}
	return w.own.Improved(job, func(name string) bool { return os.Getenv(name) != "" })
}
