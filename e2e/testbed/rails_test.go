//go:build linux

package testbed

import (
	"encoding/json"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

const (
	// twoOnSocket0 is the job that the libraries put on one rail: the other is on socket 1.
	twoOnSocket0 = "-H node0:2,node1:2 --map-by core --bind-to core"
	// exchange has each rank send perRank bytes.
	exchange = "exchange pairs 2048 256"
	perRank  = 2048 * 256
)

func bootIfAsked(t *testing.T, settings ...string) *guests {
	if os.Getenv("RAILYARD_TEST_TESTBED") == "" {
		t.Skip("set RAILYARD_TEST_TESTBED=1 for minutes of emulation, and a download the first time")
	}
	return boot(t, append([]string{"CORES=2"}, settings...)...)
}

// TestTwoRails does all in one boot, and in order.
func TestTwoRails(t *testing.T) {
	g := bootIfAsked(t, "LOCALITY=0")
	t.Run("discovery without a PCI parent", func(t *testing.T) { g.expectRailsOnTheirSockets(t, "railyard show") })
	g.onBoth(t, "busybox insmod /run/ctl/rxe_parent.ko")
	t.Run("discovery", func(t *testing.T) {
		g.expectRailsOnTheirSockets(t, "railyard show")
		g.expectRailsOnTheirSockets(t, "lstopo-no-graphics --of xml | railyard show --topology -")
	})
	for _, l := range libraries {
		plan := "railyard plan --mpi openmpi-4.1 --transport " + l.name + " " + twoOnSocket0
		for form, script := range map[string]string{
			"line":    plan + " --format mpirun -- " + exchange + " >line; sh line",
			"appfile": plan + " --format appfile -- " + exchange + " >app; mpirun --app app",
			"exec":    "mpirun " + twoOnSocket0 + " railyard exec --transport " + l.name + " -- " + exchange,
		} {
			t.Run(form+" under "+l.name, func(t *testing.T) { g.expectRanksOnRails(t, script, 1, 1) })
		}
	}
	t.Run("verify", g.testVerify)
	t.Run("probe", func(t *testing.T) {
		g.expectFabrics(t, "[[node0/mlx4_0:1 node0/mlx4_1:1 node1/mlx4_0:1 node1/mlx4_1:1]]")
	})
	t.Run("rails that refuse each other still run a job", g.testRefusingRails)
	t.Run("a flap is named within a heartbeat", g.testFlap)
	t.Run("a port that is down is left out", func(t *testing.T) {
		g.onBoth(t, "ip link set rail1 down")
		g.expectRanksOnRails(t, "railyard run --transport ucx "+twoOnSocket0+" -- "+exchange, 2, 0)
	})
}

// Ranks on different planes cannot reach each other, so each needs a port on both.
func TestIsolatedPlanes(t *testing.T) {
	g := bootIfAsked(t, "PLANES=1")
	if output, status := g.try(t, "busybox ping -c 1 -W 1 -I rail0 10.2.1.2"); status == 0 {
		t.Fatalf("the planes are joined:\n%s", output)
	}
	t.Run("probe", func(t *testing.T) {
		g.expectFabrics(t, "[[node0/mlx4_0:1 node1/mlx4_0:1] [node0/mlx4_1:1 node1/mlx4_1:1]]")
	})
	for _, l := range libraries {
		g.expectRanksOnRails(t, "railyard run --transport "+l.name+" "+twoOnSocket0+" -- exchange all 65536 4", 1, 1)
	}
	// Each rank has both planes, and prefers another for its small messages.
	g.use(t, openMPI5)
	g.expectRanksOnRails(t, openMPI5.planned(2, exchange), 1, 1)
}

// With Linux's default, one rail of a host gets no answer to its ARP request for the other.
func (g *guests) testRefusingRails(t *testing.T) {
	const acceptLocal = " >/proc/sys/net/ipv4/conf/all/accept_local"
	g.onBoth(t, "echo 0"+acceptLocal+"; ip neighbour flush to 10.1.0.0/16 nud all")
	defer g.onBoth(t, "echo 1"+acceptLocal)
	run := "railyard run --transport ucx " + twoOnSocket0
	if output, status := g.try(t, run+" --ports-per-rank 1 -- "+exchange); status == 0 || !strings.Contains(output, "may fail to start") {
		t.Errorf("ranks on different rails should be warned of, and fail; got status %d\n%s", status, output)
	}
	if output := g.run(t, run+" -- "+exchange); !strings.Contains(output, "data=ok") || !strings.Contains(output, "accept_local=1") {
		t.Errorf("the default plan should run, and name the way out; got\n%s", output)
	}
}

func (g *guests) testVerify(t *testing.T) {
	const verify = "railyard verify --format json --report report.json "
	expect := func(arguments string, wantStatus int, wantVerdict string) (line string) {
		t.Helper()
		output, status := g.try(t, verify+arguments)
		text := g.run(t, "cat report.json")
		var report struct{ Verdict, Command string }
		testenv.Must(t, json.Unmarshal([]byte(text), &report))
		if status != wantStatus || report.Verdict != wantVerdict || !strings.Contains(output, "data=ok") {
			t.Errorf("%s: want %s, got exit status %d\n%s%s", arguments, wantVerdict, status, output, text)
		}
		return report.Command
	}
	expect(twoOnSocket0+" --transport ucx -- "+exchange, 0, "followed")
	// Debian's Open MPI uses neither openib nor UCX unless asked to.
	expect(twoOnSocket0+" -- "+exchange, 1, "tcp")
	expect(twoOnSocket0+" --transport ucx -- env UCX_NET_DEVICES=mlx4_0:1 "+exchange, 1, "idle-rail")
	line := expect("--as-is -- mpirun "+twoOnSocket0+" "+ucx.options+" "+exchange, 1, "idle-rail")
	g.expectRanksOnRails(t, line, 1, 1)
}

func (g *guests) expectRailsOnTheirSockets(t *testing.T, show string) {
	t.Helper()
	type port struct {
		Name, State string
		NUMA        []int
	}
	var got struct{ Ports []port }
	testenv.Must(t, json.Unmarshal([]byte(g.run(t, show+" --format json")), &got))
	if want := []port{{"mlx4_0:1", "active", []int{0}}, {"mlx4_1:1", "active", []int{1}}}; !reflect.DeepEqual(got.Ports, want) {
		t.Errorf("%s: got %v, want %v", show, got.Ports, want)
	}
}

// expectRanksOnRails runs a job, and checks that on both nodes each rail sent and received the bytes of so many ranks.
// Headers and resent packets only add to a count, so the slack is upwards.
func (g *guests) expectRanksOnRails(t *testing.T, script string, ranks ...int) {
	t.Helper()
	before := g.counters(t)
	output := g.run(t, script)
	if !strings.Contains(output, "data=ok") {
		t.Fatalf("%s:\n%s", script, output)
	}
	for i, total := range g.counters(t) {
		want := ranks[i%len(ranks)] * perRank
		if moved := total - before[i]; moved < want*3/4 || moved > 3*want+perRank/8 {
			t.Errorf("%s: node%d %s %d bytes on rail%d, want about %d\n%s", script, i/4, []string{"sent", "received"}[i/2%2], moved, i%2, want, output)
		}
	}
}

// counters returns the bytes that node0's two rails have sent, those that they have received, and then the same of node1.
func (g *guests) counters(t *testing.T) (counters []int) {
	t.Helper()
	for field := range strings.FieldsSeq(g.onBoth(t, "cat /sys/class/net/rail*/statistics/tx_bytes /sys/class/net/rail*/statistics/rx_bytes")) {
		count, err := strconv.Atoi(field)
		testenv.Must(t, err)
		counters = append(counters, count)
	}
	if len(counters) != 8 {
		t.Fatalf("got the counters %v, want those of two rails on two nodes", counters)
	}
	return counters
}
