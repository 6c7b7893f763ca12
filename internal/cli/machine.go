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
	"github.com/railyard-hpc/railyard/placement/fault"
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

// nameOf returns the name that a machine gives itself, or "" if that is no usable name.
func nameOf(machine *topology.Machine) string {
	if name := topology.WithoutDomain(machine.Hostname); topology.ValidateHostName(name) == nil {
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
func (m *machineFlags) read(cmd *cobra.Command) (*topology.Machine, error) {
	if m.topology == "" {
		return readRoot(m.rootDir())
	}
	return readExport(m.topology, cmd.InOrStdin())
}

func (m *machineFlags) rootDir() string { return cmp.Or(m.root, "/") }

// hostSource looks hosts up in the folder, or takes each to be like the one machine.
func (m *machineFlags) hostSource(cmd *cobra.Command) (client.Source, error) {
	if m.isFolder() {
		_, source, err := openFolder(m.topology)
		return source, err
	}
	machine, err := m.read(cmd)
	return m.forAnyHost(machine), err
}

// forAnyHost takes every host to be like a machine that was just read. How old a
// saved one's port states are is unknown, as a file's own time may be that of a copy.
func (m *machineFlags) forAnyHost(machine *topology.Machine) client.Source {
	var observedAt time.Time
	if m.topology == "" && filepath.Clean(m.rootDir()) == "/" {
		observedAt = time.Now()
	}
	return func(string) (*topology.Machine, time.Time, error) { return machine, observedAt, nil }
}

func readRoot(root string) (*topology.Machine, error) {
	machine, err := sysfs.Read(root)
	if err == nil {
		recallFabric(root, machine)
	}
	return machine, err
}

func readExport(path string, stdin io.Reader) (*topology.Machine, error) {
	machine, err := parseInput(path, stdin, hwloc.Parse)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w, or make an export with 'lstopo --of xml FILE'", err)
	}
	return machine, err
}

func isThisHost(name string) bool { return topology.SameHost(name, thisHost()) }

// runsHere reports whether a launcher starts the ranks of a job's host on this machine.
func runsHere(host string) bool { return isThisHost(host) || host == "localhost" }

// thisHost returns this host's name without its domain, as schedulers and launchers write it.
func thisHost() string {
	name, _ := os.Hostname()
	return cmp.Or(topology.WithoutDomain(name), "localhost")
}

// readHost returns the machine that stands for one host.
func (m *machineFlags) readHost(cmd *cobra.Command, host string) (*topology.Machine, error) {
	source, err := m.hostSource(cmd)
	if err != nil {
		return nil, err
	}
	machine, _, err := source(host)
	if machine == nil && err == nil {
		err = fault.NotFound.Errorf("host %s is not among the topologies in %s; add its export (lstopo %[1]s.xml)", host, m.topology)
	}
	return machine, err
}
