package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/render/picture"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type showCommand struct {
	source   sourceFlags
	host     string
	output   cmdline.Format
	products bool
}

func newShowCommand() *cobra.Command {
	var c showCommand
	cmd := &cobra.Command{
		Use:   "show [HOST]",
		Short: "Show a node's ports and their distance from each NUMA node",
		Example: `  railyard show
  railyard show --topology node.xml --format svg > node.svg
  railyard show n17 --server unix:///run/railyard/railyard.sock`,
		Args: cmdline.Arguments(0, 1),
		RunE: c.run,
	}
	cmdline.AddFormat(cmd, &c.output, cmdline.Table, cmdline.JSON, cmdline.SVG)
	cmd.Flags().VarP(parsed(&c.host, "HOST", notEmpty), "host", "H", "the host to show, from a server or a folder (default this host)")
	cmd.Flags().BoolVar(&c.products, "products", false, "list the product names of the cards and GPUs instead")
	c.source.add(cmd)
	return cmd
}

func (c *showCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		if c.host != "" {
			return fault.Invalid.Errorf("both %q and --host %q name a host; give one", args[0], c.host)
		}
		c.host = args[0]
	}
	node, err := c.node(cmd)
	if err != nil {
		return err
	}
	if c.products {
		return c.showProducts(cmd, node.Topology)
	}
	if err := node.Topology.RequirePorts(node.Name); err != nil {
		cmdline.Tell(cmd, "note: %v", err)
	}
	out := cmd.OutOrStdout()
	switch c.output {
	case cmdline.JSON:
		return report.NodeJSON(out, node)
	case cmdline.SVG:
		return picture.Node(out, node.Name, node.Topology, time.Now())
	default:
		return report.Node(report.NewPage(out), node, time.Now())
	}
}

func (c *showCommand) node(cmd *cobra.Command) (_ *client.Node, err error) {
	source := &c.source
	switch {
	case source.remote() || source.isFolder():
		if c.host == "" {
			c.host, err = source.defaultHost("name the host to show")
		}
	case source.isLive():
		if c.host = cmp.Or(c.host, thisHost()); !isThisHost(c.host) {
			if served, errSettings := source.needServer(); !served {
				err = cmp.Or(errSettings, fault.Invalid.Errorf("%q is not this host; show another with --server ADDR, or a file with --topology FILE", c.host))
			}
		}
	default:
		var machine *topology.Machine
		if machine, err = source.read(cmd); err == nil {
			c.host, err = cmp.Or(c.host, nameOf(machine), "unnamed"), source.use(source.forAnyHost(machine))
		}
	}
	if err != nil {
		return nil, err
	}
	return ask(cmd, source, client.Client.Node, c.host)
}
