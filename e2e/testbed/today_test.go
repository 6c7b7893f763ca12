//go:build linux

package testbed

import (
	"strings"
	"testing"
)

// TestTodaysLibraries does all in one boot.
func TestTodaysLibraries(t *testing.T) {
	g := bootIfAsked(t, "CORES=3")
	const run = "railyard run " + twoOnSocket0
	for _, c := range []struct {
		name         string
		stack        stack
		command      string
		ranksOnRails []int
	}{
		// The rails' driver is not mlx, so with no PML given Open MPI 5 prefers libfabric to UCX, and then btl/uct.
		{"without railyard btl/uct takes one rail", openMPI5NoPML, "mpirun " + twoOnSocket0 + " " + exchange, []int{2, 0}},
		{"run", openMPI5NoPML, run + " -- " + exchange, []int{1, 1}},
		{"exec", openMPI5NoPML, "mpirun --mca pml ucx " + twoOnSocket0 + " railyard exec -- " + exchange, []int{1, 1}},
		{"the first rail left out", openMPI5NoPML, run + " --exclude mlx4_0 -- " + exchange, []int{0, 2}},
		{"libfabric", openMPI5NoPML, run + " -- env " + shortQueues + " OMPI_MCA_pml=^ob1,ucx " + exchange, []int{1, 1}},
		{"three ranks have both rails and prefer their homes", openMPI5, openMPI5.planned(3, exchange), []int{2, 1}},
		{"a lone rank still stripes", openMPI5, openMPI5.planned(1, "exchange pairs 65536 16"), []int{1, 1}},
		{"two ranks", mpichLibfabric, mpichLibfabric.planned(2, exchange), []int{1, 1}},
	} {
		t.Run(c.stack.name+"/"+c.name, func(t *testing.T) {
			g.use(t, c.stack)
			g.expectRanksOnRails(t, c.command, c.ranksOnRails...)
		})
	}
	t.Run("only a far rank pays for crossing sockets", func(t *testing.T) {
		g.use(t, openMPI5)
		g.run(t, "limit 1gbit 0.5; "+openMPI5.planned(2, exchange))
		for rail, far := range map[string]bool{"rail0": false, "rail1": true} {
			if class := g.run(t, "tc -s class show dev "+rail+" classid 1:3"); strings.Contains(class, "Sent 0 bytes") == far {
				t.Errorf("the class for far senders on %s has\n%s", rail, class)
			}
		}
	})
}
