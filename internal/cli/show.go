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

func (c *showCommand) node(cmd *cobra.Command) (*client.Node, error) {
	nodes, host, err := c.open(cmd)
	if err != nil {
		return nil, err
	}
	defer nodes.Close()
	ctx, cancel := c.source.bounded(cmd)
	defer cancel()
	return nodes.Node(ctx, host)
}

// open returns the source, and the name of the host to ask it for.
func (c *showCommand) open(cmd *cobra.Command) (nodes client.Client, host string, err error) {
	if c.source.remote() || c.source.isFolder() {
		if host = c.host; host == "" {
			if host, err = c.source.defaultHost("name the host to show"); err != nil {
				return nil, "", err
			}
		}
		nodes, err = c.source.open(cmd)
		return nodes, host, err
	}
	if c.source.isLive() && c.host != "" && !isThisHost(c.host) {
		return nil, "", fault.Invalid.Errorf("%q is not this host; show another with --server ADDR, or a file with --topology FILE", c.host)
	}
	machine, err := c.source.read(cmd)
	if err != nil {
		return nil, "", err
	}
	nameless := "unnamed"
	if c.source.isLive() {
		nameless = thisHost()
	}
	nodes, err = c.source.inProcess(machine.forAnyHost)
	return nodes, cmp.Or(c.host, machine.host(), nameless), err
}
