package agent_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/linkhealth"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/node/agent"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// recorder stands where the server would, and takes the agent's log too.
type recorder struct {
	mu      sync.Mutex
	refusal error
	calls   []*topology.Machine
	log     strings.Builder
}

func (r *recorder) report(_ context.Context, _ string, machine *topology.Machine, _ time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, machine)
	return r.refusal
}

func (r *recorder) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

// during answers with refusal for a time, and returns what was reported and logged in it.
func (r *recorder) during(period time.Duration, refusal error) ([]*topology.Machine, string) {
	r.mu.Lock()
	r.calls, r.refusal = nil, refusal
	r.log.Reset()
	r.mu.Unlock()
	time.Sleep(period)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls, r.log.String()
}

func newAgent(root string, r *recorder) *agent.Agent {
	return &agent.Agent{
		Name: "n1", Root: root, Report: r.report, Log: slog.New(slog.NewTextHandler(r, nil)),
		Poll: agent.DefaultPoll, Heartbeat: agent.DefaultHeartbeat, Rescan: agent.DefaultRescan,
	}
}

// running runs a test beside an agent with the default intervals, on a clock that costs no real time.
func running(t *testing.T, test func(*testing.T, *sysfstest.Tree, *recorder)) {
	synctest.Test(t, func(t *testing.T) {
		tree, r := sysfstest.Example(t, registrytest.DualRail), &recorder{}
		go func() {
			if err := newAgent(tree.Root, r).Run(t.Context()); err != nil {
				t.Error(err)
			}
		}()
		synctest.Wait()
		test(t, tree, r)
	})
}

func TestChangesAreReportedWithinSeconds(t *testing.T) {
	running(t, func(t *testing.T, tree *sysfstest.Tree, r *recorder) {
		after := func(period time.Duration) []topology.PortRef {
			t.Helper()
			calls, _ := r.during(period, nil)
			if len(calls) == 0 {
				t.Fatal("nothing was reported")
			}
			return calls[len(calls)-1].Node.Ports()
		}
		const soon = 3 * time.Second
		for _, state := range []topology.PortState{topology.Down, topology.Active} {
			tree.SetState("mlx4_0:1", state)
			if got := after(soon)[0].State; got != state {
				t.Errorf("the port is %s, but was reported as %s", state, got)
			}
		}
		tree.SetRate("mlx4_0:1", 10)
		if got := after(soon)[0].Rate; got != 10 {
			t.Errorf("the port retrained, but was reported at %s", got)
		}
		tree.WritePort("mlx4_0:1", "sm_lid", "0x2a")
		if got := after(soon)[0].Fabric.ManagerLID; got != 42 {
			t.Errorf("the subnet manager moved, but was reported at LID %d", got)
		}
		tree.Remove("sys/class/infiniband/mlx4_1")
		if got := after(soon); len(got) != 2 {
			t.Errorf("a card is gone, but %d ports were reported", len(got))
		}
		tree.Write("sys/class/infiniband/mlx4_0/device/current_link_width", "1")
		if before, now := after(agent.DefaultHeartbeat)[0].Card.Link, after(agent.DefaultRescan)[0].Card.Link; now >= before {
			t.Errorf("the slot narrowed, but a rescan took it from %s to %s", before, now)
		}
	})
}

func TestAnIdleAgentOnlySendsHeartbeats(t *testing.T) {
	running(t, func(t *testing.T, _ *sysfstest.Tree, r *recorder) {
		calls, log := r.during(10*time.Minute, nil)
		readings := map[*topology.Machine]bool{}
		for _, machine := range calls {
			readings[machine] = true
		}
		if len(calls) != 60 || len(readings) > 11 || log != "" {
			t.Errorf("ten minutes took %d reports and %d readings, and logged %q", len(calls), len(readings), log)
		}
	})
}

func TestAnAbsentServerIsRetriedQuietly(t *testing.T) {
	running(t, func(t *testing.T, _ *sysfstest.Tree, r *recorder) {
		calls, log := r.during(10*time.Minute, fault.Unavailable.Errorf("away"))
		if len(calls) < 150 || len(calls) > 620 || strings.Count(log, "\n") != 1 {
			t.Errorf("ten minutes took %d attempts, and logged %q", len(calls), log)
		}
		if calls, log := r.during(3100*time.Millisecond, nil); len(calls) != 1 || !strings.Contains(log, "reported") {
			t.Errorf("the server's return brought %d reports, and logged %q", len(calls), log)
		}
	})
}

func TestAnAgentThatCannotReadDoesNotVouch(t *testing.T) {
	running(t, func(t *testing.T, tree *sysfstest.Tree, r *recorder) {
		testenv.Must(t, os.Rename(tree.Root+"/sys", tree.Root+"/away"))
		if calls, log := r.during(time.Minute, nil); len(calls) != 0 || strings.Count(log, "cannot read") != 1 {
			t.Errorf("got %d reports, and the log %q", len(calls), log)
		}
		testenv.Must(t, os.Rename(tree.Root+"/away", tree.Root+"/sys"))
		if calls, _ := r.during(agent.DefaultPoll, nil); len(calls) != 1 {
			t.Errorf("got %d reports once it could read again", len(calls))
		}
	})
}

func TestAWrongSetupEndsTheAgent(t *testing.T) {
	if err := newAgent(t.TempDir(), &recorder{}).Run(t.Context()); !errors.Is(err, fault.BadInput) {
		t.Errorf("an empty root gave %v", err)
	}
	refusing := &recorder{refusal: fault.Invalid.Errorf("no")}
	if err := newAgent(sysfstest.Example(t, registrytest.DualRail).Root, refusing).Run(t.Context()); !errors.Is(err, fault.Invalid) {
		t.Errorf("a refused first report gave %v", err)
	}
}

func TestAgentsThatStartTogetherReportApart(t *testing.T) {
	tree := sysfstest.Example(t, registrytest.DualRail)
	for uptime, spread := range map[string]time.Duration{"45.12 80.01": 40 * time.Second, "86400.00 5.00": 10 * time.Second, "": 10 * time.Second} {
		tree.Write("proc/uptime", uptime)
		synctest.Test(t, func(t *testing.T) {
			const agents = 40
			r := &recorder{}
			for range agents {
				a := newAgent(tree.Root, r)
				// With so long a heartbeat, each reports once.
				a.StartDelay, a.Heartbeat = agent.RandomStartDelay(agent.DefaultHeartbeat, agent.JustBooted(tree.Root)), time.Hour
				go func() { _ = a.Run(t.Context()) }()
			}
			first, _ := r.during(spread/2, nil)
			second, _ := r.during(spread/2, nil)
			if len(first) == 0 || len(second) == 0 || len(first)+len(second) != agents {
				t.Errorf("at an uptime of %q, %d and then %d of %d reported within %v", uptime, len(first), len(second), agents, spread)
			}
		})
	}
}

func TestErrorsThatGoOnCostFewWritesAndAgeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const heartbeats = 40
		tree, r := sysfstest.Example(t, registrytest.DualRail), &recorder{}
		a := newAgent(tree.Root, r)
		a.Poll, a.Heartbeat, a.Rescan = time.Minute, time.Minute, time.Hour
		go func() { _ = a.Run(t.Context()) }()
		reports := map[*topology.Machine]bool{}
		for i := range heartbeats {
			tree.WritePort("mlx4_0:1", "counters/symbol_error", strconv.Itoa(i))
			calls, _ := r.during(a.Heartbeat, nil)
			last := calls[len(calls)-1]
			if reports[last] = true; i > 0 && (len(last.Problems) != 1 || time.Since(last.Problems[0].At) > 11*time.Minute) {
				t.Fatalf("after %d heartbeats, the agent reports %v", i, last.Problems)
			}
		}
		if len(reports) > 10 {
			t.Errorf("%d heartbeats took %d different reports", heartbeats, len(reports))
		}
		if calls, _ := r.during(linkhealth.QuietTime+2*time.Minute, nil); len(calls[len(calls)-1].Problems) > 0 {
			t.Error("the errors are not forgotten")
		}
	})
}

func TestAFlapCountsOnceWithOrWithoutACounter(t *testing.T) {
	running(t, func(t *testing.T, tree *sysfstest.Tree, r *recorder) {
		for i, state := range []topology.PortState{topology.Active, topology.Down, topology.Active} {
			tree.WritePort("mlx4_0:1", "counters/link_downed", strconv.Itoa(min(i, 1)))
			tree.SetState("mlx4_0:1", state)
			tree.SetState("mlx4_1:1", state)
			r.during(agent.DefaultHeartbeat, nil)
		}
		calls, _ := r.during(agent.DefaultHeartbeat, nil)
		if got := calls[0].Problems; len(got) != 2 || got[0].Detail != "lost its link 1 time" || got[1].Detail != got[0].Detail {
			t.Errorf("got %v", got)
		}
	})
}
