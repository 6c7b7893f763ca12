package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement/fault"
)

type execCommand struct {
	machine   machineFlags
	site      siteFlag
	options   optionFlags
	variables variableFlags
	plan      string
	// hook is what a Slurm task prolog has set, which this rank's own choice replaces.
	hook slurm.Inheritance
}

func newExecCommand() *cobra.Command {
	var c execCommand
	cmd := &cobra.Command{
		Use:   "exec [flags] -- PROGRAM [ARGS]",
		Short: "Under a launcher: give this rank its ports, then run the program",
		Example: `  mpirun -np 4096 railyard exec -- ./a.out
  srun railyard exec --policy nearest -- ./a.out
  railyard plan -np 96 --format exec > plan; mpirun -np 96 railyard exec --plan plan -- ./a.out`,
		Args: cmdline.Arguments(1, 1<<30),
		RunE: c.run,
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(parsed(&c.plan, "FILE", notEmpty), "plan", "look this rank up in what 'railyard plan --format exec' printed")
	c.options.add(cmd)
	c.variables.add(cmd, "told by the launcher's variables")
	c.machine.add(cmd)
	c.site.add(cmd)
	return cmd
}

func (c *execCommand) run(cmd *cobra.Command, args []string) error {
	// The thread that is bound must be the one that execs.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	id, err := rank.Identify(os.Getenv)
	if err == nil {
		err = c.prepare(cmd, id)
	}
	if err != nil && id.Local == 0 {
		cmdline.Tell(cmd, "%s: running %s without a choice of ports: %v", thisHost(), args[0], err)
	}
	return replaceProcess(cmd, args)
}

// prepare sets this rank's variables. Nothing that goes wrong here may keep the program from running.
func (c *execCommand) prepare(cmd *cobra.Command, id rank.Identity) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	choose := c.chooseAlone
	if c.plan != "" {
		choose = c.lookUp
	}
	c.hook = slurm.Inherited(os.Getenv)
	variables, err := choose(cmd, id)
	if len(variables) > 0 {
		for _, name := range c.hook.Names {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for _, variable := range variables {
		err = errors.Join(err, os.Setenv(variable.Name, variable.Value))
	}
	return err
}

// lookUp finds the rank in the plan, and binds it where the plan's ports were chosen for.
func (c *execCommand) lookUp(cmd *cobra.Command, id rank.Identity) ([]launch.Variable, error) {
	var plan *launch.Packed
	var err error
	if strings.HasPrefix(c.plan, launch.PackedPrefix) {
		plan, err = launch.Unpack(c.plan)
	} else {
		plan, err = parseFile(c.plan, func(text []byte) (*launch.Packed, error) { return launch.Unpack(string(text)) })
	}
	if err != nil {
		return nil, err
	}
	if id.Size != 0 && id.Size != plan.Size {
		return nil, fault.Unsatisfiable.Errorf("the plan is for %d ranks and the job has %d; plan it again, or drop --plan", plan.Size, id.Size)
	}
	mine, err := plan.Task(id.Rank)
	if err != nil {
		return nil, err
	}
	if !mine.CPUs.IsEmpty() {
		if err := rank.Bind(mine.CPUs); err != nil {
			cmdline.Tell(cmd, "%s: rank %d stays where it was started, as it may not use its planned CPUs %s: %v", thisHost(), id.Rank, mine.CPUs, err)
		}
	}
	if plan.Overrides {
		return mine.Variables, nil
	}
	return launch.YieldTo(c.configured(), mine.Variables), nil
}

// chooseAlone plans this node from the rank's real binding.
func (c *execCommand) chooseAlone(cmd *cobra.Command, id rank.Identity) ([]launch.Variable, error) {
	host := slurmHost()
	hosts, err := c.machine.hostSourceInJob(cmd)
	if err != nil {
		return nil, err
	}
	nodes, err := c.site.inProcess(hosts)
	if err != nil {
		return nil, err
	}
	defer nodes.Close()
	node, err := nodes.Node(cmd.Context(), host)
	if err != nil {
		return nil, err
	}
	cpus, err := rank.Affinity()
	if err != nil {
		return nil, err
	}
	settings, options := c.variables.settings, c.options.options
	if settings.Library.Family == "" {
		settings.Library = libraryOf(id.Launcher)
	}
	if options.Include == nil {
		options.Include = c.hook.Ports
	}
	choice, err := rank.Choose(cmd.Context(), rank.Request{
		Identity: id, Host: host, Node: node.Topology, CPUs: cpus, Options: options, Dir: rank.MeetingPlace(),
	})
	if err != nil {
		return nil, err
	}
	environment, err := launch.NewEnvironment(choice.Plan, settings)
	if err != nil {
		return nil, err
	}
	if len(choice.Seat.Ports) == 0 {
		err = errors.New("the host has no usable RDMA port; see 'railyard show'")
	}
	return launch.YieldTo(c.configured(), environment.For(choice.Layout, choice.Seat)), err
}

// configured returns what the user or the site has set, which the hook's variables are not.
func (c *execCommand) configured() func(string) string {
	return rank.Configured(c.hook.Hide(os.Getenv), "/")
}

// libraryOf tells the library from its launcher, which is quicker than asking it.
func libraryOf(launcher rank.Launcher) launch.Library {
	switch {
	case launcher == rank.MpirunRSH:
		return launch.Library{Family: launch.MVAPICH}
	case launcher != rank.OpenMPI && os.Getenv("I_MPI_ROOT") != "":
		return launch.Library{Family: launch.IntelMPI}
	case launcher == rank.Hydra:
		return launch.Library{Family: launch.MPICH}
	}
	return launch.Library{}
}

// replaceProcess runs a program as a shell's exec does, and fails with a shell's statuses.
func replaceProcess(cmd *cobra.Command, args []string) error {
	const cannotRun, notFound = cmdline.ExitStatus(126), cmdline.ExitStatus(127)
	path, err := exec.LookPath(findProgram(args[0]))
	if err == nil {
		err = syscall.Exec(path, args, os.Environ())
	}
	if errors.Is(err, syscall.ENOEXEC) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[1:]...), os.Environ())
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	cmdline.Tell(cmd, "cannot run %s: %v", args[0], err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return notFound
	}
	return cannotRun
}
