package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// machineFlags say which machine to read in place of this one.
type machineFlags struct{ topology, root string }

func (m *machineFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(parsed(&m.topology, "PATH", notEmpty), "topology",
		"read an hwloc XML file (- for stdin), or a folder of <host>.xml files (default this machine)")
	cmd.Flags().Var(parsed(&m.root, "DIR", notEmpty), "root", "read a saved / that holds sys and proc")
	cmdline.EitherOr(cmd, "topology", "root")
}

// reading is a machine, and when its port states were read.
type reading struct {
	*topology.Machine
	// observedAt is zero for a file, whose own time may be that of a copy.
	observedAt time.Time
}

// host is the name that the machine gives itself, or empty if that is no usable name.
func (r reading) host() string {
	if name := topology.WithoutDomain(r.Hostname); topology.ValidateHostName(name) == nil {
		return name
	}
	return ""
}

// isLive reports whether the machine to read is this one.
func (m *machineFlags) isLive() bool { return m.topology == "" && m.root == "" }

// isFolder reports whether --topology names a folder of hosts.
func (m *machineFlags) isFolder() bool {
	if m.topology == "" || m.topology == "-" {
		return false
	}
	info, err := os.Stat(m.topology)
	return err == nil && info.IsDir()
}

// read returns the one machine that the flags name.
func (m *machineFlags) read(cmd *cobra.Command) (reading, error) {
	if m.topology == "" {
		return readRoot(m.rootDir())
	}
	return readExport(m.topology, cmd.InOrStdin())
}

func (m *machineFlags) rootDir() string { return cmp.Or(m.root, "/") }

// hostSource looks hosts up in the folder, or takes each to be like the one machine.
func (m *machineFlags) hostSource(cmd *cobra.Command) (client.Source, error) {
	if m.isFolder() {
		return folder(m.topology).source(), nil
	}
	machine, err := m.read(cmd)
	return machine.forAnyHost, err
}

func (r reading) forAnyHost(string) (*topology.Machine, time.Time, error) {
	return r.Machine, r.observedAt, nil
}

func readRoot(root string) (reading, error) {
	machine, err := sysfs.Read(root)
	if err == nil {
		recallFabric(root, machine)
	}
	if filepath.Clean(root) == "/" {
		return reading{machine, time.Now()}, err
	}
	return reading{Machine: machine}, err
}

func readExport(path string, stdin io.Reader) (reading, error) {
	machine, err := parseInput(path, stdin, hwloc.Parse)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w, or make an export with 'lstopo --of xml FILE'", err)
	}
	return reading{Machine: machine}, err
}

func isThisHost(name string) bool { return topology.SameHost(name, thisHost()) }

// thisHost returns this host's name without its domain, as schedulers and launchers write it.
func thisHost() string {
	name, _ := os.Hostname()
	return cmp.Or(topology.WithoutDomain(name), "localhost")
}
