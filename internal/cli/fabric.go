package cli

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/cabling"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/render/picture"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	slurmTopology cmdline.Format = "slurm"
	// discoverTimeout bounds the runs of ibnetdiscover, unless --timeout does.
	discoverTimeout = 5 * time.Minute
)

type fabricCommand struct {
	source sourceFlags
	output cmdline.Format
}

func newFabricCommand() *cobra.Command {
	var c fabricCommand
	cmd := &cobra.Command{
		Use:   "fabric [FILE...]",
		Short: "Check an InfiniBand fabric's cables; exit 1 if one is in a wrong port",
		Long: `Read what ibnetdiscover printed, in its default form or with -p (- for stdin).
Without a file, run it on each fabric of this host, which needs root, or take
what a server's agents have learnt. With the hosts' topologies, from --topology
or --server, a rail is a PCI slot and not a device's name.`,
		Example: `  railyard fabric
  railyard fabric ib0.txt ib1.txt --topology exports/
  railyard fabric --format slurm >topology.conf`,
		Args: cmdline.Arguments(0, math.MaxInt),
		RunE: c.run,
	}
	cmdline.AddFormat(cmd, &c.output, cmdline.Text, cmdline.JSON, slurmTopology, cmdline.SVG)
	c.source.add(cmd)
	cmd.Flags().Lookup("topology").Usage = "name hosts and rails by a folder of <host>.xml files, or by one export"
	return cmd
}

func (c *fabricCommand) run(cmd *cobra.Command, files []string) error {
	// What could not be read is reported after, and does not hide, the rest.
	hosts, incomplete := c.hosts(cmd)
	if incomplete != nil && len(hosts) == 0 {
		return incomplete
	}
	fabrics, err := c.fabrics(cmd, files, hosts)
	if len(fabrics) == 0 {
		return err
	}
	incomplete = errors.Join(incomplete, err)
	found, w := cabling.Check(fabrics, hosts), cmd.OutOrStdout()
	switch c.output {
	case cmdline.JSON:
		err = report.JSON(w, found)
	case slurmTopology:
		if err = found.WriteSlurm(w); found.HasWrongCable() {
			cmdline.Tell(cmd, "some cables are in wrong ports; run this without --format to see them")
		}
	case cmdline.SVG:
		err = picture.Cabling(w, found)
	default:
		err = found.Print(report.NewPage(w))
	}
	if err = cmp.Or(err, incomplete); err == nil && found.HasWrongCable() {
		return cmdline.Failed
	}
	return err
}

// hosts returns the topologies that the flags name. RAILYARD_SERVER alone does not count, as for doctor.
func (c *fabricCommand) hosts(cmd *cobra.Command) ([]client.Node, error) {
	switch {
	case c.source.isFolder() || c.source.server != "":
		return c.source.survey(cmd, nil)
	case c.source.topology != "":
		machine, err := c.source.read(cmd)
		if err != nil {
			return nil, err
		}
		return []client.Node{{Name: cmp.Or(nameOf(machine), thisHost()), Topology: machine.Node, Addresses: machine.Addresses}}, nil
	}
	return nil, nil
}

func (c *fabricCommand) fabrics(cmd *cobra.Command, files []string, hosts []client.Node) ([]ibdiag.Fabric, error) {
	if len(files) > 0 {
		return readFabrics(files, cmd.InOrStdin())
	}
	if c.source.server != "" {
		if fabrics := cabling.Answered(hosts); fabrics != nil {
			return fabrics, nil
		}
		return nil, fault.NotFound.Errorf("no node of the server knows its leaf switch; 'railyard doctor' on a node says why, or give a file that 'ibnetdiscover' wrote")
	}
	machine, err := readRoot(c.source.rootDir())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(c.source.timeout, discoverTimeout))
	defer cancel()
	dumps, err := ibdiag.Discover(ctx, machine)
	return ibdiag.Fabrics(dumps...), err
}
