//go:build linux

package testbed

import (
	"path/filepath"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// The rails' driver is not mlx, so Open MPI 5 prefers libfabric to UCX, and then btl/uct.
func TestOpenMPI5FollowsThePlanWithNoPMLGiven(t *testing.T) {
	bin := filepath.Join(testenv.Dir(t, "RAILYARD_TEST_MPI_DIR", "a folder with ompi5 installed in it"), "ompi5", "bin")
	g := bootIfAsked(t)
	compileExchange(t, filepath.Join(bin, "mpicc"), g.share)
	g.onBoth(t, "cp /share/exchange /usr/local/bin")
	// libfabric starts on soft-RoCE only with short queues.
	const withLibfabric = "env FI_UNIVERSE_SIZE=16 FI_OFI_RXM_MSG_RX_SIZE=128 FI_OFI_RXM_MSG_TX_SIZE=128 FI_OFI_RXM_USE_SRX=0 "
	const run = "railyard run " + twoOnSocket0
	for _, c := range []struct {
		name, command string
		ranksOnRails  []int
	}{
		{"without railyard btl/uct takes one rail", "mpirun " + twoOnSocket0 + " ", []int{2, 0}},
		{"run", run + " -- ", []int{1, 1}},
		{"exec", "mpirun " + twoOnSocket0 + " railyard exec --mpi openmpi-5 -- ", []int{1, 1}},
		{"the first rail left out", run + " --exclude mlx4_0 -- ", []int{0, 2}},
		{"libfabric", run + " -- " + withLibfabric + "OMPI_MCA_pml=^ob1,ucx ", []int{1, 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			g.expectRanksOnRails(t, "PATH="+launch.Quote(bin)+":$PATH; "+c.command+exchange, c.ranksOnRails...)
		})
	}
}
