//go:build linux

package testbed

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// stack is one of today's MPI libraries with a way to drive the rails.
type stack struct {
	name string
	// folder is the library's, in RAILYARD_TEST_MPI_DIR.
	folder string
	// variables make the ranks take that way, and keep them off the management network.
	variables string
}

const (
	ucxOnRails = "UCX_TLS=rc_v,ud_v,sm,self"
	// shortQueues let libfabric start on soft-RoCE.
	shortQueues = "FI_UNIVERSE_SIZE=16 FI_OFI_RXM_MSG_RX_SIZE=128 FI_OFI_RXM_MSG_TX_SIZE=128 FI_OFI_RXM_USE_SRX=0"
)

var (
	// openMPI5 is made to take UCX, as it does by itself on mlx drivers.
	openMPI5       = stack{"Open MPI, UCX", "ompi5", "OMPI_MCA_pml=ucx " + ucxOnRails}
	openMPI5NoPML  = stack{"Open MPI, no PML given", "ompi5", ucxOnRails}
	mpichUCX       = stack{"MPICH, UCX", "mpich", "FINALIZE_SECONDS=2 MPIR_CVAR_CH4_NETMOD=ucx " + ucxOnRails}
	mpichLibfabric = stack{"MPICH, libfabric", "mpich", "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=verbs " + shortQueues}
)

func (s stack) path(t testing.TB, inside ...string) string {
	t.Helper()
	root := testenv.Dir(t, "RAILYARD_TEST_MPI_DIR", "a folder with "+s.folder+" installed in it")
	return filepath.Join(root, s.folder, filepath.Join(inside...))
}

// use puts the library's launcher, and an exchange that is built with it, in place of Debian's.
func (g *guests) use(t testing.TB, s stack) {
	t.Helper()
	if bin := s.path(t, "bin"); g.bin != bin {
		compileExchange(t, filepath.Join(bin, "mpicc"), filepath.Join(g.share, s.folder))
		g.onBoth(t, "cp /share/"+s.folder+" /usr/local/bin/exchange")
		g.bin = bin
	}
}

// alone returns the command that starts a program without railyard, with so many ranks on socket 0 of each node.
func (s stack) alone(ranks int, program string) string {
	launcher := "mpirun " + onSocket0(ranks)
	if s.folder == "mpich" {
		launcher = fmt.Sprintf("mpiexec -hosts node0:%d,node1:%[1]d -bind-to core", ranks)
	}
	return launcher + " env " + s.variables + " " + program
}

// planned is the same job under railyard run.
func (s stack) planned(ranks int, program string) string {
	flags := onSocket0(ranks)
	if s == openMPI5 {
		// Then the ranks get the variables that they would on mlx drivers.
		flags += " --transport ucx"
	}
	return "railyard run " + flags + " -- env " + s.variables + " " + program
}

func onSocket0(ranks int) string {
	return fmt.Sprintf("-H node0:%d,node1:%[1]d --map-by core --bind-to core", ranks)
}

// withLauncher puts the launcher of the library in use first on a script's PATH.
func (g *guests) withLauncher(script string) string {
	if g.bin == "" {
		return script
	}
	return "PATH=" + launch.Quote(g.bin) + ":$PATH; " + script
}
