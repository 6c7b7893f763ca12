//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
)

// expectVerdicts has the launcher read every host's counters, which are those of a
// fake tree. job and own start two hosts' ranks, through railyard and directly.
func (b *bench) expectVerdicts(job, own string) {
	b.Helper()
	tree := sysfstest.Example(b, "four-socket-dual-rail.xml")
	// The job's program raises the counters of the devices that it is given. It then lingers:
	// Open MPI 3.1 now and then aborts a job of two hosts whose ranks exit at once.
	b.write("send", `#!/bin/sh
for device; do for file in `+tree.Root+`/sys/class/infiniband/$device/ports/*/counters/*; do echo 9000000 >"$file"; done; done
echo sent
sleep 0.2
`)
	expect := func(command string, wantStatus int, verdict string) {
		b.Helper()
		for _, port := range []string{"mlx4_0:1", "mlx4_0:2", "mlx4_1:1", "mlx4_1:2"} {
			tree.WritePort(port, "counters/port_xmit_data", "0")
			tree.WritePort(port, "counters/port_rcv_data", "0")
		}
		stdout, stderr, status := b.try(words("railyard verify --root " + tree.Root + " " + command)...)
		if status != wantStatus || !strings.Contains(stderr, "\n"+verdict+": ") || strings.ReplaceAll(stdout, "sent\n", "") != "" {
			b.Errorf("%s: want %s, got exit status %d\n%s%s", command, verdict, status, stdout, stderr)
		}
	}
	expect(job+" --bind-to none --ports-per-rank 1 -- ./send mlx4_0", 1, "idle-rail")
	expect("--as-is -- "+own+" ./send mlx4_0 mlx4_1", 0, "followed")
}

func TestVerifyReadsEveryHostThroughTheLauncher(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		b.makeHosts()
		own := "mpirun -H left:2,right:2 -np 4"
		if b.hydra {
			own = "mpirun -hosts left:2,right:2 -np 4"
		}
		b.expectVerdicts("--hosts right:2,left:2", own)
	})
}
