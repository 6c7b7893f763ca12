package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// runFlags describe a job and how to start it.
type runFlags struct {
	planFlags
	launch      launchFlags
	launcher    string
	throughExec bool
	// launcherPath is set by findLauncher.
	launcherPath string
	// environment is the user's own. Inside a job, planning adds this host's settings to that of the process.
	environment []string
}

func (r *runFlags) add(cmd *cobra.Command) {
	r.planFlags.add(cmd)
	r.launch.add(cmd)
	cmd.Flags().Var(parsed(&r.launcher, "PROGRAM", notEmpty), "launcher", "the mpirun, mpiexec or srun to start the job with (default mpirun)")
	cmd.Flags().BoolVar(&r.throughExec, "exec", false, "start every rank through 'railyard exec', as a large job is")
}

func newRunCommand() *cobra.Command {
	var r runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARGS]",
		Short: "Plan a job and start it",
		Example: `  railyard run -np 4 --map-by socket --bind-to core -- ./a.out
  railyard run --hosts 'n[1-8]' -N 4 -x LD_LIBRARY_PATH --mca pml ucx -- ./a.out input.dat
  railyard run --hosts 'n[1-8]' --program '16 ./ocean' -- ./atmosphere`,
		Args: programAfterDashes,
		RunE: func(cmd *cobra.Command, args []string) error {
			job, err := r.launchJob(cmd, args)
			if err != nil {
				return err
			}
			launcher, err := r.command(cmd, job)
			if err != nil {
				return err
			}
			// The launcher takes this process's place, and with it the signals, the input and the exit status.
			return fmt.Errorf("cannot start %s: %w", launcher.Path, syscall.Exec(launcher.Path, launcher.Args, launcher.Env))
		},
	}
	r.add(cmd)
	return cmd
}

// launchJob plans the job for the launcher's library, and tells its notes.
func (r *runFlags) launchJob(cmd *cobra.Command, args []string) (launch.Job, error) {
	if len(args) == 0 && len(r.launch.programs) == 0 {
		return launch.Job{}, fault.Invalid.Errorf("no program given; write it after --, as in '%s -np 4 -- ./a.out'", cmd.CommandPath())
	}
	if err := r.findLauncher(cmd); err != nil {
		return launch.Job{}, err
	}
	r.environment = os.Environ()
	job, err := r.launch.job(cmd, &r.planFlags, args)
	if err != nil {
		return job, err
	}
	// Open MPI 3 does not find localhost in a rankfile.
	if hosts := job.Plan.Hosts; len(hosts) == 1 && hosts[0].Host == "localhost" && !r.usesSrun() {
		hosts[0].Host = thisHost()
	}
	tellLaunchNotes(cmd, job, launch.Mpirun)
	return job, nil
}

func (r *runFlags) usesSrun() bool { return filepath.Base(r.launcher) == "srun" }

// findLauncher settles the launcher, its path and its library.
func (r *runFlags) findLauncher(cmd *cobra.Command) (err error) {
	r.launcher = cmp.Or(r.launcher, "mpirun")
	if r.launcherPath, err = exec.LookPath(r.launcher); err != nil {
		return fault.NotFound.Errorf("cannot find %s; load your MPI's module, or name the launcher with --launcher", r.launcher)
	}
	return r.settleLibrary(cmd)
}

// command returns the job's launcher, ready to be started by this process.
func (r *runFlags) command(cmd *cobra.Command, job launch.Job) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		self = "railyard"
	}
	alike, err := r.checkThisHost(job.Plan)
	if err != nil {
		return nil, err
	}
	start := launch.Start{Srun: r.usesSrun(), Railyard: self, ThroughExec: r.throughExec, NoRankfile: r.partial || !alike, Save: saveNameless}
	// A launcher that does not bind the ranks would report them as unbound.
	report := slices.ContainsFunc(job.Options, isReportBindings) && (start.Srun || job.Library.UsesHydra() || start.NoRankfile && job.Rankfile == "")
	if report {
		job.Options = slices.DeleteFunc(slices.Clone(job.Options), isReportBindings)
	}
	command, err := launch.NewCommand(job, start)
	if err == nil && job.Rankfile != "" {
		err = writeRankfile(job)
	}
	if err != nil {
		return nil, err
	}
	if report {
		for rank := range job.Plan.Ranks() {
			cmdline.Tell(cmd, "rank %d on %s may run on CPUs %s", rank.Number, rank.Host, rank.CPUs)
		}
	}

	// Open MPI takes a full path for a wish to use the same one on every host.
	launcher := &exec.Cmd{Path: r.launcherPath, Args: append([]string{r.launcher}, command.Args...)}
	usersOwn := slurm.Inherited(os.Getenv).Undo(os.Getenv)
	launcher.Env = slices.DeleteFunc(slices.Clone(r.environment), func(entry string) bool {
		variable, _, _ := strings.Cut(entry, "=")
		displaced := slices.Contains(command.Unset, variable)
		// A list of GPUs that Slurm set is the one that the plan chose from.
		if displaced && usersOwn(variable) != "" && (slices.Contains(launch.PortVariables(), variable) || os.Getenv("SLURM_JOB_GPUS") == "") {
			cmdline.Tell(cmd, "the plan replaces %s from your environment; to keep a job off ports, use --include or --exclude", variable)
		}
		return displaced
	})
	return launcher, nil
}

// settleLibrary asks the launcher for what --mpi left open.
func (r *runFlags) settleLibrary(cmd *cobra.Command) error {
	named, launcher, srun := &r.launch.settings.Library, r.launcherPath, r.usesSrun()
	if srun {
		launcher = "mpirun"
	}
	if len(named.Version) > 0 {
		return nil
	}
	found, ok := askLibrary(cmd.Context(), launcher)
	switch {
	case !ok:
	case named.Family == "" || named.Family == found.Family:
		*named = found
	case !srun && named.UsesHydra() != found.UsesHydra():
		return fault.Invalid.Errorf("%s belongs to %s, not %s; drop --mpi, or name the launcher with --launcher", launcher, found, named)
	}
	return nil
}

// checkThisHost compares a plan made from files or a server with this machine,
// if the job runs on it. Given a rankfile, mpirun fails without a word on a
// core that is missing, and binds elsewhere when the cores are not numbered alike.
func (r *runFlags) checkThisHost(plan *placement.Plan) (alike bool, err error) {
	host := thisHost()
	at := slices.IndexFunc(plan.Hosts, func(h mapping.Placement) bool { return isThisHost(h.Host) })
	if at < 0 || r.source.isLive() && !r.source.remote() {
		return true, nil
	}
	here, err := readRoot("/")
	if err != nil {
		return true, nil //nolint:nilerr // The launcher may still know the machine.
	}
	layout := &plan.Layouts[plan.Hosts[at].Shape]
	planned, actual := mapping.NewNumbering(layout.Node, cpuset.Set{}), mapping.NewNumbering(here.Node, cpuset.Set{})
	cpus := here.Node.CPUs()
	alike = true
	for _, seat := range layout.Seats {
		if seat.Bound && !cpus.Intersects(seat.CPUs) {
			return false, fault.Unsatisfiable.Errorf("the plan binds a rank to CPUs %s of %s, which has CPUs %s; "+
				"plan from this machine's own topology, name the real hosts with --hosts, or use --bind-to none", seat.CPUs, host, cpus)
		}
		threads := planned.NeedsThreads(seat.CPUs)
		bound, err := actual.CPUs(planned.Slots(seat.CPUs, threads), threads)
		alike = alike && err == nil && bound.Equal(seat.CPUs)
	}
	return alike, nil
}

// saveNameless keeps text in a file that has no name, only a descriptor that
// the launcher inherits. However the job ends, nothing is left to remove.
func saveNameless(text []byte) (string, error) {
	file, err := os.CreateTemp("", "railyard-")
	if err != nil {
		return "", fmt.Errorf("%w; set TMPDIR to a folder that you can write", err)
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return "", err
	}
	if _, err := file.WriteAt(text, 0); err != nil {
		return "", err
	}
	inherited, err := syscall.Dup(int(file.Fd()))
	return "/dev/fd/" + strconv.Itoa(inherited), err
}
