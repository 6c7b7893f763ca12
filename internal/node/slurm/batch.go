package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The files of a job that its libraries read.
const (
	ucxFile     = "ucx.conf"
	ncclFile    = "nccl.conf"
	openMPIFile = "openmpi.conf"
)

// thisNodeLink, in the state directory, leads to the node's spool by a path that is the same on every node.
const thisNodeLink = ".this-node"

// keepTCP adds the host's interfaces, but for those of drained ports, to the list that the hook made for UCX.
// A script, or mpirun through its daemon, may go on to set UCX_TLS=tcp, and RDMA ports alone would then leave UCX without a device.
func (t Task) keepTCP(r rank.Request, variables []launch.Variable) {
	const list = "UCX_NET_DEVICES"
	at := slices.IndexFunc(variables, func(v launch.Variable) bool { return v.Name == list })
	if at < 0 || r.Configured(list) != "" {
		return
	}
	for _, name := range sysfs.TCPInterfaces(t.Root) {
		// ib0.8001 is a partition or VLAN of ib0.
		base, _, _ := strings.Cut(name, ".")
		if !slices.ContainsFunc(r.Node.Ports(), func(port topology.PortRef) bool {
			return port.Drain != nil && (port.Netdev == name || port.Netdev == base)
		}) {
			variables[at].Value += "," + name
		}
	}
}

// libraryFiles moves a batch script's device lists into files, and returns variables that name the files.
//
// mpirun forwards the script's variables to other hosts, where a list of this host's ports would
// be wrong, but a path leads to no list. Those hosts get theirs when srun starts mpirun's daemon.
func (t Task) libraryFiles(job jobDir, variables []launch.Variable) (exports []launch.Variable, err error) {
	_, errHome := os.Stat(filepath.Join(t.Getenv("HOME"), ".nccl.conf"))
	for _, v := range variables {
		var file string
		var pointer launch.Variable
		text := v.String()
		switch {
		case t.Getenv(v.Name) != "":
			// It is the user's own list, less a port, and would win over any file.
			exports = append(exports, v)
			continue
		case v.Stack == launch.UCX:
			file, pointer = ucxFile, launch.Variable{Name: "UCX_CONFIG_DIR", Value: job.dir}
			// UCX reads that variable, and yet has every rank warn that it is unused.
			text += "\nUCX_WARN_UNUSED_ENV_VARS=n"
		case v.Stack == launch.NCCL:
			file, pointer = ncclFile, launch.Variable{Name: "NCCL_CONF_FILE", Value: job.path(ncclFile)}
		case v.Stack == launch.OpenIB:
			// Unlike the others, Open MPI complains of a file that is missing, so this path must lead to one on every
			// host. It would not where slurmds share a state directory, or where a job's components have other IDs.
			if host, _ := os.Readlink(filepath.Join(t.StateDir, thisNodeLink)); host != t.Host || t.Getenv("SLURM_HET_SIZE") != "" {
				continue
			}
			everywhere := Spool{t.StateDir, thisNodeLink}.job(liveJobs, job.id)
			file, pointer = openMPIFile, launch.Variable{Name: "OMPI_MCA_mca_base_envar_file_prefix", Value: everywhere.path(openMPIFile)}
			text = "-mca " + strings.TrimPrefix(v.Name, "OMPI_MCA_") + " " + v.Value
		default:
			// The other libraries read no such file.
			continue
		}
		// NCCL would read the file in place of the one in the user's home.
		if t.Getenv(pointer.Name) != "" || v.Stack == launch.NCCL && errHome == nil ||
			os.WriteFile(job.path(file), []byte(text+"\n"), 0o644) != nil {
			err = oneLine(err, fmt.Errorf("%s cannot be set for a batch script of several hosts", v.Name))
			continue
		}
		exports = append(exports, pointer)
	}
	if err != nil {
		err = fmt.Errorf("%w; to keep off the drained or excluded ports of %s, start the ranks with srun or 'railyard exec'", err, t.Host)
	}
	return exports, err
}
