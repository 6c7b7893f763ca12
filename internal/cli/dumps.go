package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// dumpFlag names dumps of ibnetdiscover, as evidence of which ports reach each other.
type dumpFlag struct {
	dumps []string
	// fabrics and index are nil until the dumps are read.
	fabrics []ibdiag.Fabric
	index   *ibdiag.Index
}

func (d *dumpFlag) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&d.dumps, "fabric", nil, "take what reaches what from this `FILE` of ibnetdiscover; give it once for each fabric")
}

func (d *dumpFlag) readDumps() (err error) {
	if d.index == nil && d.dumps != nil {
		d.fabrics, err = readFabrics(d.dumps, nil)
		d.index = ibdiag.NewIndex(d.fabrics)
	}
	return err
}

// readFabrics takes - for stdin, unless that is nil.
func readFabrics(paths []string, stdin io.Reader) (_ []ibdiag.Fabric, err error) {
	dumps := make([]ibdiag.Dump, len(paths))
	for i, path := range paths {
		if dumps[i].Name = filepath.Base(path); path == "-" {
			dumps[i].Name = "standard input"
		}
		if dumps[i].Cables, err = parseInput(path, stdin, ibdiag.Parse); err != nil {
			return nil, err
		}
	}
	return ibdiag.Fabrics(dumps...), nil
}

// withDumps is lookUp for the hosts of a source.
func (d *dumpFlag) withDumps(hosts client.Source) client.Source {
	return func(name string) (*topology.Machine, time.Time, error) {
		machine, observedAt, err := hosts(name)
		if err == nil && machine != nil && d.index != nil {
			host := topology.Host{Name: name, Topology: machine.Node, Addresses: machine.Addresses}
			d.index.Join(&host)
			machine = new(*machine) // it may stand for other hosts too
			machine.Node, machine.Addresses = host.Topology, host.Addresses
		}
		return machine, observedAt, err
	}
}

// lookUp adds to the hosts what the dumps say of their ports, and returns them.
func (d *dumpFlag) lookUp(hosts []client.Node) []client.Node {
	if d.index != nil {
		for i := range hosts {
			d.index.Join(&hosts[i])
		}
	}
	return hosts
}

// recallFabric adds what this host's agent or prolog has learnt of the same ports.
func recallFabric(root string, machine *topology.Machine) {
	spool := slurm.Spool{StateDir: cmp.Or(os.Getenv("RAILYARD_STATE_DIR"), slurm.DefaultStateDir), Host: slurmHost()}
	spool.Fabric(root).Recall(machine)
}

// askFabric asks this host's fabrics afresh, and says why that failed.
func askFabric(ctx context.Context, machine *topology.Machine, limit time.Duration) error {
	unknown := (&ibdiag.Asker{Root: "/"}).Learn(ctx, machine, limit)
	if unknown != nil {
		// An ordinary user may not query the fabric, but the agent or the prolog may have.
		recallFabric("/", machine)
	}
	return unknown
}
