package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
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
  torchrun --nproc-per-node 8 --no-python railyard exec -- python train.py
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
		err = withoutPanic(func() error { return c.prepare(cmd, id) })
	}
	if err != nil && id.Local == 0 {
		cmdline.Tell(cmd, "%s: running %s without a choice of ports: %v", thisHost(), args[0], err)
	}
	return replaceProcess(cmd, args)
}

// withoutPanic turns a panic into an error, for work that may not keep a job from running.
func withoutPanic(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return work()
}

// prepare sets this rank's variables.
func (c *execCommand) prepare(cmd *cobra.Command, id rank.Identity) error {
	choose := c.chooseAlone
	if c.plan != "" {
		choose = c.lookUp
	}
	c.hook = slurm.Inherited(os.Getenv)
	variables, err := choose(cmd, id)
	if len(variables) > 0 {
		for name, was := range c.hook {
			if err = errors.Join(err, os.Unsetenv(name)); was != "" {
				err = errors.Join(err, os.Setenv(name, was))
			}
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
	bindRank(cmd, id, mine.CPUs)
	if plan.Overrides {
		return mine.Variables, nil
	}
	configured := c.configured()
	variables := launch.YieldTo(configured, mine.Variables)
	node, barred, err := c.barredPorts(cmd, mine.Barred, len(variables) < len(mine.Variables))
	if len(barred) == 0 {
		return variables, err
	}
	// A list of the user's may hold such a port, and so may the plan's own if the drain came later.
	mended, what := launch.WithoutPorts(func(name string) string {
		if at := slices.IndexFunc(variables, func(v launch.Variable) bool { return v.Name == name }); at >= 0 {
			return variables[at].Value
		}
		return configured(name)
	}, node, barred)
	if mended != nil && id.Local == 0 {
		cmdline.Tell(cmd, "%s: A port is drained or excluded, so railyard %s.", slurmHost(), what)
	}
	return append(variables, mended...), nil
}

// barredPorts returns the ports that the plan or the Slurm prolog knows to be drained or excluded.
// Without a prolog it reads the machine, but only if the user has chosen devices that may be among them.
func (c *execCommand) barredPorts(cmd *cobra.Command, inPlan []string, userChose bool) (node *topology.Node, barred []topology.PortRef, err error) {
	if os.Getenv("SLURM_JOB_ID") != "" {
		if spool, err := new(spoolFlags).node(slurmHost()); err == nil {
			node, _ = spool.Node(spool.Root) // the site may have no hooks
		}
	}
	if node == nil && userChose && len(inPlan) > 0 {
		node, err = c.readNode(cmd, slurmHost(), nil)
	}
	if node == nil {
		return nil, nil, err
	}
	names := append(topology.PortNames(rank.Barred(node)), inPlan...)
	return node, lists.Where(node.Ports(), func(port topology.PortRef) bool { return slices.Contains(names, port.Name()) }), nil
}

// bindRank does nothing for an empty set.
func bindRank(cmd *cobra.Command, id rank.Identity, cpus cpuset.Set) {
	if cpus.IsEmpty() {
		return
	}
	if err := rank.Bind(cpus); err != nil {
		cmdline.Tell(cmd, "%s: rank %d stays where it was started, as it may not use its planned CPUs %s: %v", thisHost(), id.Rank, cpus, err)
	}
}

// chooseAlone plans this node from the rank's real binding, as the task prolog does.
func (c *execCommand) chooseAlone(cmd *cobra.Command, id rank.Identity) (_ []launch.Variable, err error) {
	r := rank.Request{Identity: id, Host: slurmHost(), Root: c.machine.rootDir(), Configured: c.configured(), LedgerDir: rank.LedgerDir()}
	decide, ownPolicy := rank.Decide, os.Getenv(rank.PolicyVariable) != ""
	var spool *slurm.Node
	if os.Getenv("SLURM_JOB_ID") != "" {
		if spool, err = new(spoolFlags).node(r.Host); err != nil {
			return nil, err
		}
		decide = slurm.Task{Spool: spool.Spool, Root: spool.Root, Getenv: os.Getenv}.Exec
	}
	var errWishes error
	if r.Wishes, errWishes = c.wishes(cmd, id.Launcher); r.Off {
		return nil, nil
	}
	// A site that is only trying the hooks out must not take exec from those who use it.
	r.Observe = r.Observe && ownPolicy
	if r.Node, err = c.readNode(cmd, r.Host, spool); err != nil {
		return nil, err
	}
	if r.CPUs, err = rank.Affinity(); err != nil || errWishes != nil {
		return rank.Decline(r, rank.Failed).Variables, cmp.Or(errWishes, err)
	}
	d, err := decide(cmd.Context(), r)
	bindRank(cmd, id, d.CPUs)
	if id.Local == 0 {
		for _, notice := range d.Notices {
			cmdline.Tell(cmd, "%s: %s", r.Host, notice)
		}
	}
	if err == nil && d.Outcome == rank.Apart {
		err = errors.New("the job's hosts share no fabric; see 'railyard node list'")
	} else if err == nil && len(d.Ports) == 0 {
		err = errors.New("the host has no usable RDMA port; see 'railyard show'")
	}
	return d.Variables, err
}

// wishes reads the RAILYARD_ variables, but for those whose flag is given.
func (c *execCommand) wishes(cmd *cobra.Command, launcher rank.Launcher) (rank.Wishes, error) {
	flagOf := map[string]string{
		rank.PolicyVariable: "policy", rank.PortsPerRankVariable: "ports-per-rank", rank.RemoteFactorVariable: "remote-factor", rank.LibraryVariable: "mpi",
	}
	wishes := rank.Wishes{Options: c.options.options, Settings: c.variables.settings}
	err := wishes.Read(func(name string) string {
		if cmd.Flags().Changed(flagOf[name]) {
			return ""
		}
		return os.Getenv(name)
	}, launcher)
	return wishes, err
}

// readNode applies the site's rules and, inside a Slurm job, the drains that the prolog fetched. spool is nil outside one.
func (c *execCommand) readNode(cmd *cobra.Command, host string, spool *slurm.Node) (*topology.Node, error) {
	if spool != nil && c.machine.isLive() {
		machine, err := readRoot(spool.Root)
		if err != nil {
			return nil, err
		}
		return c.site.apply(host, spool.Decided(machine.Node))
	}
	machine, err := c.machine.readHost(cmd, host)
	if err != nil {
		return nil, err
	}
	return c.site.apply(host, machine.Node)
}

// configured returns what the user or the site has set, which the hook's variables are not.
func (c *execCommand) configured() func(string) string {
	return rank.Configured(c.hook.Undo(os.Getenv), "/")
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
