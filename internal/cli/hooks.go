package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// A hook gives up on the server, and then on everything, before its script would kill it.
const (
	hookServerTimeout = time.Second
	hookDeadline      = 1500 * time.Millisecond
)

const taskProlog = "task-prolog"

// hookFlags are the same for all hooks, so that one list serves the three.
type hookFlags struct {
	machineFlags
	serverFlags
	siteFlag
	stateDir string
}

// hookWork returns what Slurm is to read.
type hookWork func(*hookFlags, *cobra.Command) (string, error)

// newHook returns a command that never fails, not even when it is called wrongly: that would drain the node.
func newHook(name, short string, work hookWork) *cobra.Command {
	var h hookFlags
	cmd := &cobra.Command{
		Use: name, Short: short, Example: "  railyard slurm " + name + "\n  railyard slurm " + name + " --topology node.xml --site site.toml",
		Run: func(cmd *cobra.Command, _ []string) { runHook(cmd, func() (string, error) { return work(&h, cmd) }) },
	}
	cmdline.ForgiveWrongCalls(cmd, refuseHook)
	flags := cmd.Flags()
	h.machineFlags.add(cmd)
	h.serverFlags.add(cmd)
	h.siteFlag.add(cmd)
	flags.Var(parsed(&h.stateDir, "DIR", notEmpty), "state-dir", "keep the snapshot and the leases here (default $RAILYARD_STATE_DIR, or "+slurm.DefaultStateDir+")")
	flags.Lookup("timeout").Usage = "give up on the server after this long (default and at most 1s)"
	if name == taskProlog {
		flags.Lookup("server").Usage = "has no effect: a task never calls the server; the prolog does"
	}
	return cmd
}

func (h *hookFlags) node(cmd *cobra.Command) (*slurm.Node, error) {
	node, err := (&spoolFlags{stateDir: h.stateDir, root: h.root}).node(slurmHost())
	if err == nil && h.topology != "" {
		node.Export = func() (*topology.Machine, error) { return h.readHost(cmd, node.Host) }
	}
	return node, err
}

func asRoot(hook func(*slurm.Node, context.Context, func(string) string) error) hookWork {
	return func(h *hookFlags, cmd *cobra.Command) (string, error) {
		syscall.Umask(0o022) // tasks read what this writes
		if err := checkTrusted(settingsFile()); err != nil {
			return "", err
		}
		node, err := h.node(cmd)
		if err != nil {
			return "", err
		}
		if err := cmp.Or(checkTrusted(node.Root), checkTrusted(h.topology)); err != nil {
			return "", err
		}
		if node.Timeout = min(cmp.Or(h.timeout, hookServerTimeout), hookServerTimeout); h.address() != "" {
			node.Dial = h.dial
		}
		node.Site = func() (*site.Site, error) {
			if err := checkTrusted(h.path()); err != nil {
				return nil, err
			}
			return h.rules()
		}
		return "", hook(node, cmd.Context(), os.Getenv)
	}
}

// checkTrusted is slurm.CheckTrusted for a flag's value, which may name no file.
func checkTrusted(path string) error {
	if path == "" || path == "-" || path == os.DevNull {
		return nil
	}
	return slurm.CheckTrusted(path)
}

func (h *hookFlags) asTask(cmd *cobra.Command) (string, error) {
	node, err := h.node(cmd)
	if err != nil {
		return "", err
	}
	cpus, err := rank.Affinity()
	if err != nil {
		return "", err
	}
	t := slurm.TaskProlog{
		Task: slurm.Task{Spool: node.Spool, Root: node.Root, Getenv: os.Getenv}, CPUs: cpus, LedgerDir: rank.LedgerDir(), Warning: node.Warning,
	}
	if !h.isLive() || h.site != "" {
		t.Given = func() (*topology.Node, error) { return h.given(node) }
	}
	return t.Run(cmd.Context())
}

// given reads the node that the flags name. It needs no prolog, but has the drains that one has fetched.
func (h *hookFlags) given(node *slurm.Node) (*topology.Node, error) {
	machine, err := node.Read()
	if err != nil {
		return nil, err
	}
	return h.apply(node.Host, node.Decided(machine.Node))
}

// runHook prints all of a hook's output or none. It leaves behind work that
// hangs, which ends with the process, and says in one line what went wrong.
func runHook(cmd *cobra.Command, work func() (string, error)) {
	signal.Ignore(syscall.SIGPIPE) // it would end the process when nobody reads
	var output string
	done := make(chan error, 1)
	go func() {
		done <- withoutPanic(func() (err error) {
			output, err = work()
			return err
		})
	}()
	var err error
	select {
	case err = <-done:
	case <-time.After(hookDeadline):
		err = errors.New("gave up after " + hookDeadline.String() + "; look for a file system or a driver that hangs")
	}
	if err == nil && output != "" {
		_, err = io.WriteString(cmd.OutOrStdout(), output)
	}
	// The script passes a task's message on to the job's output, so only a node's first task speaks, or one that is run by hand.
	local, _ := strconv.Atoi(os.Getenv("SLURM_LOCALID"))
	if err != nil && (cmd.Name() != taskProlog || local <= 0 || cmd.Flags().NFlag() > 0) {
		logHook(cmd, err)
	}
}

func refuseHook(cmd *cobra.Command, wrong error) {
	signal.Ignore(syscall.SIGPIPE)
	logHook(cmd, wrong)
}

func logHook(cmd *cobra.Command, err error) {
	line := fmt.Sprintf("%s of job %.20s on %.64s: %v", cmd.Name(), cmp.Or(os.Getenv("SLURM_JOB_ID"), "?"), slurmHost(), err)
	cmdline.Tell(cmd, "%s", strings.ReplaceAll(line, "\n", "; "))
}
