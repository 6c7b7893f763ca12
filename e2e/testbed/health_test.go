//go:build linux

package testbed

import (
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// testFlap takes a rail down for less time than the agent leaves between two looks. All intervals are the defaults.
// The rail loses its routes, so no later job can use it.
func (g *guests) testFlap(t *testing.T) {
	output := g.run(t, `export RAILYARD_SERVER=unix:///tmp/flap.sock
trap 'kill $(jobs -p); wait' EXIT
`+launch.Quote(testenv.Railyardd(t))+` --listen $RAILYARD_SERVER --data /tmp/flap --no-munge 2>/tmp/flap.log &
railyard agent 2>>/tmp/flap.log &
until railyard node list 2>&1 | grep node0; do sleep 1; done
echo @@
ip link set rail1 down; ip link set rail1 up
sleep 10
railyard node list`)
	_, list, _ := strings.Cut(output, "@@")
	if !strings.Contains(list, "lost its link 1 time") || !strings.Contains(list, "railyard node drain node0 mlx4_1:1") || strings.Contains(list, "mlx4_0") {
		t.Errorf("node list should name mlx4_1:1 alone:\n%s", output)
	}
	t.Log(list)
}
