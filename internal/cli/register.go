package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type registerCommand struct {
	machineFlags
	changeFlags
	name string
}

func newRegisterCommand() *cobra.Command {
	var c registerCommand
	cmd := &cobra.Command{
		Use:   "register",
		Short: "Tell the server about this machine, an export, or a folder of them",
		Example: `  railyard node register
  ssh n17 lstopo --of xml | railyard node register --name n17 --topology -
  railyard node register --topology exports/`,
		Args: cmdline.NoArguments,
		RunE: c.run,
	}
	cmd.Flags().Var(parsed(&c.name, "HOST", notEmpty), "name", "register the machine under this name (default its own)")
	c.machineFlags.add(cmd)
	c.changeFlags.add(cmd)
	return cmd
}

func (c *registerCommand) run(cmd *cobra.Command, _ []string) error {
	server, err := c.open(cmd)
	if err != nil {
		return err
	}
	hosts, read, err := c.machines(cmd)
	if err != nil {
		return err
	}
	return c.register(cmd, server, hosts, read).finish(cmd, c.output, "registered")
}

// register reads each host and tells the cluster of it.
func (s *serverFlags) register(cmd *cobra.Command, cluster client.Client, hosts []string, read client.Source) batch {
	return forEachHost(hosts, progressScreen(cmd), func(host string) error {
		machine, observedAt, err := read(host)
		if machine == nil {
			return cmp.Or(err, fault.NotFound.Errorf("the folder has no %s.xml; check the spelling, or add an export", host))
		}
		ctx, cancel := s.bounded(cmd)
		defer cancel()
		_, err = cluster.Register(ctx, host, machine, client.ObservedAt(observedAt))
		return err
	})
}

// machines returns the hosts to register, and how to read each.
func (c *registerCommand) machines(cmd *cobra.Command) ([]string, client.Source, error) {
	if c.isFolder() {
		if c.name != "" {
			return nil, nil, fault.Invalid.Errorf("the hosts of a folder are named by their files; drop --name, or give --topology one file")
		}
		return openFolder(c.topology)
	}
	machine, err := c.readWithBoard(cmd)
	if err != nil {
		return nil, nil, err
	}
	name := cmp.Or(c.name, nameOf(machine))
	if c.isLive() {
		name = cmp.Or(c.name, thisHost())
		machine.Node.LiftCgroup()
	}
	if name == "" {
		return nil, nil, fault.Invalid.Errorf("%s does not say which host it is; add --name HOST", cmp.Or(c.topology, c.root))
	}
	return []string{name}, c.forAnyHost(machine), nil
}

// readWithBoard is read for a command that does not run once for each task, and so has time for ghw.
func (m *machineFlags) readWithBoard(cmd *cobra.Command) (*topology.Machine, error) {
	machine, err := m.read(cmd)
	if err == nil && m.topology == "" {
		machine.Board = sysfs.ReadBoard(m.rootDir(), machine.Node)
	}
	return machine, err
}
