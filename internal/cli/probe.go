package cli

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/probe"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const siteRules cmdline.Format = "toml"

// probeCommand has only those of run's flags that find the hosts and the launcher.
type probeCommand struct {
	runFlags
	request probe.Request
	output  cmdline.Format
}

func newProbeCommand() *cobra.Command {
	c := probeCommand{request: probe.Request{Deadline: 30 * time.Second}}
	cmd := &cobra.Command{
		Use:   "probe [flags]",
		Short: "Measure reach, bandwidth and the cost of crossing sockets",
		Example: `  railyard probe
  railyard probe --hosts 'n[1-64]'
  railyard probe --hosts n1,n2 --format toml >measured.toml`,
		Args: cmdline.NoArguments,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&c.job.hosts, "hosts", "H", nil, "the `HOSTS`, such as n[1-4] (default those of the Slurm allocation, or this host)")
	flags.Var(parsed(&c.job.hostfile, "FILE", notEmpty), "hostfile", "read the hosts from this file")
	cmdline.EitherOr(cmd, "hosts", "hostfile")
	flags.Var(portList(&c.request.Include), "include", "measure only these devices or ports, even if they are drained or excluded")
	flags.Var(portList(&c.request.Exclude), "exclude", "leave these devices or ports alone")
	flags.BoolVar(&c.request.ReachOnly, "reach-only", false, "find only which ports reach each other, which takes next to no traffic")
	flags.Var(parsed(&c.request.Deadline, "DURATION", parseDeadline), "deadline", "end a round on each host after this long (default 30s)")
	cmdline.AddFormat(cmd, &c.output, cmdline.Table, cmdline.JSON, siteRules)
	flags.Var(parsed(&c.launcher, "PROGRAM", notEmpty), "launcher", "the mpirun, mpiexec or srun that reaches the hosts (default mpirun)")
	flags.Var(repeated(&c.launch.options, "'OPTIONS'", launch.Split), "launcher-args", "pass these to the launcher")
	c.source.add(cmd)
	return cmd
}

func parseDeadline(text string) (time.Duration, error) {
	if deadline, err := time.ParseDuration(text); err == nil && deadline >= time.Second && deadline <= time.Hour {
		return deadline, nil
	}
	return 0, errors.New("give a time from 1s to 1h, such as 60s")
}

func (c *probeCommand) run(cmd *cobra.Command, _ []string) (err error) {
	if c.request.Hosts, err = c.hosts(cmd); err != nil {
		return err
	}
	if c.request.Start, err = c.onEachHost(cmd, lists.Map(c.request.Hosts, func(h topology.Host) string { return h.Name })); err != nil {
		return err
	}
	c.request.Progress = func(text string) { cmdline.Tell(cmd, "%s", text) }
	result, err := probe.Measure(cmd.Context(), c.request)
	if err != nil {
		return err
	}
	write := map[cmdline.Format]func(io.Writer) error{cmdline.Table: result.Print, cmdline.JSON: result.JSON, siteRules: result.Rules}
	return write[c.output](cmd.OutOrStdout())
}

// hosts returns the hosts to measure, with their drains and site rules.
func (c *probeCommand) hosts(cmd *cobra.Command) ([]topology.Host, error) {
	job, err := c.job.read()
	if err != nil {
		return nil, err
	}
	if len(job.Hosts) == 0 {
		if job.Hosts, err = c.unnamedHosts(); err != nil {
			return nil, err
		}
	}
	nodes, err := c.source.hardware(cmd, job.Hosts)
	var hosts []topology.Host
	for i, node := range nodes {
		if name := job.Hosts[i].Name; !slices.ContainsFunc(hosts, func(h topology.Host) bool { return h.Name == name }) {
			hosts = append(hosts, topology.Host{Name: name, Topology: node})
		}
	}
	return hosts, err
}

func (c *probeCommand) unnamedHosts() ([]mapping.Host, error) {
	if allocation, err := slurm.ReadAllocation(os.Getenv); err != nil {
		return nil, err
	} else if allocation != nil {
		return allocation.Hosts, nil
	}
	name, err := c.source.defaultHost("name the hosts with --hosts")
	return []mapping.Host{{Name: name}}, err
}
