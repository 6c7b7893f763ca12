//go:build linux

package testbed

import (
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// The guests have no Slurm, so the hooks are called here as Slurm calls them for a batch script of two hosts.
func TestMpirunFromABatchScriptLeavesADrainedRailStill(t *testing.T) {
	g := bootIfAsked(t)
	const (
		job    = "SLURM_JOB_ID=7 SLURM_JOB_UID=0 SLURM_NODELIST=node0,node1 SLURM_JOB_NUM_NODES=2 "
		prolog = job + "railyard slurm prolog"
	)
	// A busy emulator can miss a hook's deadline, so each is called until it has done its work.
	g.run(t, "until on node1 '"+prolog+"; ls /var/spool/railyard/node1/*/7' | grep -q openmpi.conf; do :; done")
	t.Log(g.run(t, `export RAILYARD_SERVER=unix:///tmp/drain.sock
trap 'kill $(jobs -p); wait' EXIT
`+launch.Quote(testenv.Railyardd(t))+` --listen $RAILYARD_SERVER --data /tmp/drain --no-munge 2>/tmp/drain.log &
until railyard node register 2>/dev/null; do sleep 1; done
railyard node drain node0 mlx4_1
until grep '^export' script.env 2>/dev/null; do
  `+prolog+`
  `+job+`railyard slurm task-prolog | sed -n "s/^export .*/export '&'/; s/'export /'/p" >script.env
done
echo RAILYARD_SERVER=$RAILYARD_SERVER >/tmp/drain.env
RAILYARD_SERVER= RAILYARD_SETTINGS=/tmp/drain.env railyard plan -np 2 --map-by socket --format env --timeout 1m >outside.env`))
	if outside := g.run(t, "cat outside.env"); strings.Count(outside, "UCX_NET_DEVICES=mlx4_0:1") != 2 || strings.Contains(outside, "mlx4_1") {
		t.Errorf("outside a job, the settings file's server should keep both ranks off the drained rail:\n%s", outside)
	}

	for _, l := range libraries {
		// srun would hand all of the script's variables to mpirun's daemon.
		mpirun := "mpirun -H node0:2,node1:2 --map-by socket --bind-to core " + l.options + " ${UCX_CONFIG_DIR:+-x UCX_CONFIG_DIR} " + exchange
		without, with := g.sentOnRail1(t, mpirun), g.sentOnRail1(t, ". ./script.env; "+mpirun)
		t.Logf("%s: the drained rail sent %d bytes without the hook, and %d with it", l.name, without, with)
		// Linux sends a few packets of its own on any link that is up.
		if without < perRank/2 || with > 2000 {
			t.Errorf("%s: want a rank's %d bytes on the rail without the hook, and none with it", l.name, perRank)
		}
	}
}

// sentOnRail1 runs a job, and returns the bytes that node0's second rail sent meanwhile.
func (g *guests) sentOnRail1(t *testing.T, script string) int {
	t.Helper()
	sent := func() int {
		count, err := strconv.Atoi(strings.TrimSpace(g.run(t, "cat /sys/class/net/rail1/statistics/tx_bytes")))
		testenv.Must(t, err)
		return count
	}
	before := sent()
	if output := g.run(t, script); !strings.Contains(output, "data=ok") || strings.Contains(output, "-----") {
		t.Errorf("%s:\n%s", script, output)
	}
	return sent() - before
}
