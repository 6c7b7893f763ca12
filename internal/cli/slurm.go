package cli

import (
	"cmp"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func newSlurmCommand() *cobra.Command {
	cmd := cmdline.Group(&cobra.Command{
		Use:     "slurm",
		Short:   "Slurm's hooks, which exit 0 within 2 seconds whatever happens",
		Example: "  railyard slurm prolog",
	})
	cmd.AddCommand(
		newHook("prolog", "As Prolog: refresh this node and grant the job a lease", asRoot((*slurm.Node).Prolog)),
		newHook(taskProlog, "As TaskProlog: print the export lines of this task's ports", (*hookFlags).asTask),
		newHook("epilog", "As Epilog: end the job's lease", asRoot((*slurm.Node).Epilog)),
	)
	return cmd
}

// spoolFlags say where this machine's hooks keep their state. The settings file gives the defaults.
type spoolFlags struct{ stateDir, root string }

func settingsFile() string { return cmp.Or(os.Getenv("RAILYARD_SETTINGS"), slurm.DefaultSettingsFile) }

// slurmHost is Slurm's name for this node.
func slurmHost() string { return cmp.Or(os.Getenv("SLURMD_NODENAME"), thisHost()) }

// node loads the settings file into the environment, where the server's and the site's flags look too.
func (s *spoolFlags) node(host string) (*slurm.Node, error) {
	if err := topology.ValidateHostName(host); err != nil {
		return nil, err
	}
	warning, err := slurm.LoadSettings(settingsFile(), host)
	if err != nil {
		return nil, err
	}
	node := &slurm.Node{
		Spool: slurm.Spool{StateDir: cmp.Or(s.stateDir, os.Getenv("RAILYARD_STATE_DIR"), slurm.DefaultStateDir), Host: host},
		Root:  cmp.Or(s.root, os.Getenv("RAILYARD_ROOT"), "/"), Proc: "/proc", Retention: registry.DefaultRetention, Warning: warning,
	}
	if text := os.Getenv("RAILYARD_RETENTION"); text != "" {
		if node.Retention, err = time.ParseDuration(text); err != nil || node.Retention <= 0 {
			return nil, fault.BadInput.Errorf("RAILYARD_RETENTION is %.40q; give a time above 0, such as 720h", text)
		}
	}
	return node, nil
}
