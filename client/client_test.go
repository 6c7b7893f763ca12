package client_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
	"github.com/railyard-hpc/railyard/server"
)

const siteFile = `
[[rule]]
hosts = ["io[1-2]"]
ports = ["mlx4_1"]
exclude = true

[[rule]]
hosts = ["odd"]
ports = ["mlx4_0"]
numa = [9]
`

// subject is a client under test, and what it has answered so far.
type subject struct {
	*testing.T
	client.Client
	answers []any
}

// onBoth runs a test on each kind of client, and then compares their answers.
func onBoth(t *testing.T, test func(s *subject)) {
	rules, err := site.Parse("site.toml", []byte(siteFile))
	testenv.Must(t, err)
	address, _ := servertest.Start(t, server.Options{Site: rules})
	local, remote := &subject{Client: client.InProcess(client.InProcessOptions{Site: rules})}, &subject{Client: dial(t, address)}
	for name, s := range map[string]*subject{"in process": local, "server": remote} {
		t.Run(name, func(t *testing.T) {
			s.T = t
			test(s)
		})
	}
	if diff := registrytest.Diff(local.answers, remote.answers); diff != "" {
		t.Errorf("the clients differ (-in process +server):\n%s", diff)
	}
}

func dial(t testing.TB, address string) client.Client {
	c, err := client.Dial(address, client.DialOptions{})
	testenv.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func exportTime() time.Time { return time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC) }

func (s *subject) register(example string, names ...string) {
	s.Helper()
	for _, name := range names {
		node, err := s.RegisterXML(s.Context(), name, registrytest.XML(s, example), client.ObservedAt(exportTime()))
		testenv.Must(s, err)
		s.answers = append(s.answers, node.Name, node.Addresses, node.ObservedAt)
	}
}

func (s *subject) plan(hosts string) *placement.Plan {
	s.Helper()
	plan, err := s.Plan(s.Context(), registrytest.Job(s, hosts))
	testenv.Must(s, err)
	return plan
}

func (s *subject) nodes() []client.Node {
	s.Helper()
	nodes, err := s.Nodes(s.Context())
	testenv.Must(s, err)
	return nodes
}

func (s *subject) refused(err error, kind fault.Kind, says string) {
	s.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), says) {
		s.Fatalf("got %v, want an error of kind %q that says %q", err, kind, says)
	}
	s.answers = append(s.answers, err.Error())
}

func errorOf[T any](_ T, err error) error { return err }

func TestPlanStoreAndExplain(t *testing.T) {
	onBoth(t, func(s *subject) {
		s.register(registrytest.DualRail, "n1", "n2")
		s.register(registrytest.UnknownLocality, "n3")
		plan := s.plan("n[1-3]")
		if used := registrytest.PortsInUse(plan); len(used) != 12 || len(plan.Layouts) != 2 {
			s.Errorf("got %d layouts that use %v", len(plan.Layouts), used)
		}

		testenv.Must(s, s.RemoveNode(s.Context(), "n1"))
		stored, err := s.StoredPlan(s.Context(), plan.ID)
		testenv.Must(s, err)
		if diff := registrytest.Diff(plan, stored); diff != "" {
			s.Error(diff)
		}
		why, err := s.Explain(s.Context(), plan.ID, 0, "mlx4_1")
		testenv.Must(s, err)
		if len(why.Ports) != 2 || why.Ports[0].Reason != placement.TooFar || why.Ports[0].Distance != 21 {
			s.Errorf("got %+v", why)
		}
		s.refused(errorOf(s.Explain(s.Context(), plan.ID, 12, "")), fault.NotFound, "no rank 12")
		s.refused(errorOf(s.Explain(s.Context(), plan.ID, 0, "mlx9")), fault.NotFound, "mlx4_0:1")
		s.refused(errorOf(s.StoredPlan(s.Context(), "nonesuch")), fault.NotFound, "nonesuch")

		withoutID := *plan
		withoutID.ID, withoutID.Owner = "", ""
		s.answers = append(s.answers, withoutID, why)
	})
}

func TestNodesWithSiteRules(t *testing.T) {
	onBoth(t, func(s *subject) {
		s.answers = append(s.answers, s.nodes())
		s.register(registrytest.DualRail, "n1", "io2", "io1")
		machine := registrytest.Machine(s, registrytest.DualRail)
		machine.Addresses = []topology.Address{{Port: "mlx4_0:1", LID: 9}}
		testenv.Must(s, errorOf(s.Register(s.Context(), "n2", machine, client.ObservedAt(time.Time{}))))

		nodes := s.nodes()
		if len(nodes) != 4 || nodes[0].Topology != nodes[1].Topology || nodes[2].Topology != nodes[3].Topology || nodes[0].Topology == nodes[2].Topology {
			s.Fatalf("io1 and io2 must share one topology, and n1 and n2 another: %+v", nodes)
		}
		node, err := s.Node(s.Context(), "n2")
		testenv.Must(s, err)
		if diff := registrytest.Diff(&client.Node{Name: "n2", Topology: machine.Node, Addresses: machine.Addresses}, node); diff != "" {
			s.Error(diff)
		}
		whole, err := s.Nodes(s.Context(), client.WithAddresses)
		testenv.Must(s, err)
		if diff := registrytest.Diff(machine.Addresses, whole[3].Addresses); diff != "" || len(nodes[3].Addresses) > 0 {
			s.Errorf("a list must have addresses only when asked, but the plain one has %v\n%s", nodes[3].Addresses, diff)
		}
		if used := registrytest.PortsInUse(s.plan("io1,n1")); used["io1/mlx4_1:1"] || !used["n1/mlx4_1:1"] {
			s.Errorf("the site excludes mlx4_1 on io1 alone, but the plan uses %v", used)
		}
		s.answers = append(s.answers, nodes)
	})
}

func TestBadInputChangesNothing(t *testing.T) {
	xml := registrytest.XML(t, registrytest.DualRail)
	withoutIO := regexp.MustCompile(`type="(Bridge|PCIDev|OSDev)"`).ReplaceAll(xml, []byte(`type="Misc"`))
	ragged := registrytest.Machine(t, registrytest.DualRail)
	ragged.Node.Latency[1] = nil
	onBoth(t, func(s *subject) {
		ctx := s.Context()
		s.register(registrytest.EightRail, "n1")
		before := s.nodes()

		for _, bad := range [][]byte{nil, xml[:len(xml)/2], []byte("<html/>"), []byte("Machine (31GB total)\n  Package L#0\n")} {
			s.refused(errorOf(s.RegisterXML(ctx, "n1", bad)), fault.BadInput, "lstopo")
		}
		s.refused(errorOf(s.RegisterXML(ctx, "n1", withoutIO)), fault.BadInput, "without --no-io")
		s.refused(errorOf(s.RegisterXML(ctx, "n 1", xml)), fault.Invalid, `"n 1"`)
		s.refused(errorOf(s.RegisterXML(ctx, "odd", xml)), fault.BadInput, "site.toml")
		s.refused(errorOf(s.Register(ctx, "n1", nil)), fault.Invalid, "no topology")
		s.refused(errorOf(s.Register(ctx, "n1", ragged)), fault.BadInput, "distances")
		s.refused(s.Report(ctx, "n1", nil, time.Second), fault.Invalid, "no topology")
		s.refused(s.Report(ctx, "n1", ragged, time.Second), fault.BadInput, "distances")
		s.refused(s.Report(ctx, "n1", registrytest.Machine(s, registrytest.DualRail), 0), fault.Invalid, "heartbeat")
		s.refused(s.RemoveNode(ctx, "n2"), fault.NotFound, "n2")
		s.refused(errorOf(s.Node(ctx, "n2")), fault.NotFound, "host n2 is not registered")
		s.refused(errorOf(s.Plan(ctx, registrytest.Job(s, "m7,n[1-4]"))), fault.NotFound, "hosts m7,n[2-4] are not registered")
		s.refused(s.Drain(ctx, "n2", "mlx5_0", ""), fault.NotFound, "n2")
		s.refused(s.Drain(ctx, "n1", "mlx5", ""), fault.NotFound, "mlx5_0:1")
		s.refused(s.Resume(ctx, "n1", ""), fault.Invalid, "mlx5_0:1")
		s.refused(s.Drain(ctx, "n1", "mlx5_0", "\x1b[2J"), fault.Invalid, "plain text")
		s.refused(s.Drain(ctx, "n1", "mlx5_0", strings.Repeat("x", 1025)), fault.TooLarge, "1024")
		if _, err := s.Node(ctx, "n\xff"); !errors.Is(err, fault.Invalid) {
			s.Errorf("a name that is not UTF-8 gave %v", err)
		}

		job := registrytest.Job(s, "n1")
		job.Policy = "best"
		s.refused(errorOf(s.Plan(ctx, job)), fault.Invalid, `"best"`)
		job.Policy, job.Mapping.Ranks = "", 1000
		s.refused(errorOf(s.Plan(ctx, job)), fault.Unsatisfiable, "1000")

		ended, cancel := context.WithCancel(ctx)
		cancel()
		if err := s.RemoveNode(ended, "n1"); !errors.Is(err, context.Canceled) {
			s.Errorf("a cancelled call gave %v", err)
		}
		if diff := registrytest.Diff(before, s.nodes()); diff != "" {
			s.Error(diff)
		}
	})
}

func TestDrains(t *testing.T) {
	onBoth(t, func(s *subject) {
		ctx := s.Context()
		uses := func(ports ...string) {
			s.Helper()
			want := map[string]bool{}
			for _, port := range ports {
				want["n1/"+port] = true
			}
			if diff := registrytest.Diff(want, registrytest.PortsInUse(s.plan("n1"))); diff != "" {
				s.Fatal(diff)
			}
		}
		s.register(registrytest.DualRail, "n1", "n2")
		testenv.Must(s, s.Drain(ctx, "n1", "mlx4_0", "bad\r\ncâble "))
		uses("mlx4_1:1", "mlx4_1:2")
		if used := registrytest.PortsInUse(s.plan("n2")); len(used) != 4 {
			s.Errorf("a drain on n1 left n2 with %v", used)
		}
		why, err := s.Explain(ctx, s.plan("n1").ID, 0, "mlx4_0:2")
		testenv.Must(s, err)
		if port := why.Ports[0]; port.Reason != placement.Drained || !strings.Contains(port.Detail, `"bad câble"`) {
			s.Errorf("got %+v", port)
		}

		// A drain outlasts even a time when the card is gone, and is never copied with a topology.
		drained, err := s.Node(ctx, "n1")
		testenv.Must(s, err)
		s.register(registrytest.EightRail, "n1")
		testenv.Must(s, s.Resume(ctx, "n1", "mlx4_0:1"))
		testenv.Must(s, errorOf(s.Register(ctx, "n1", &topology.Machine{Node: drained.Topology})))
		uses("mlx4_0:1", "mlx4_1:1", "mlx4_1:2")

		for range 2 {
			testenv.Must(s, s.Resume(ctx, "n1", "mlx4_0"))
		}
		uses("mlx4_0:1", "mlx4_0:2", "mlx4_1:1", "mlx4_1:2")

		testenv.Must(s, s.Drain(ctx, "n1", "mlx4_1:2", ""))
		testenv.Must(s, s.RemoveNode(ctx, "n1"))
		s.register(registrytest.DualRail, "n1")
		uses("mlx4_0:1", "mlx4_0:2", "mlx4_1:1", "mlx4_1:2")
	})
}

func TestFreshness(t *testing.T) {
	machine := registrytest.Machine(t, registrytest.DualRail)
	onBoth(t, func(s *subject) {
		const heartbeat = 10 * time.Millisecond
		s.register(registrytest.DualRail, "manual")
		testenv.Must(s, s.Report(s.Context(), "quiet", machine, heartbeat))
		testenv.Must(s, s.Report(s.Context(), "lively", machine, time.Hour))
		time.Sleep(4 * heartbeat)

		plan := s.plan("lively,manual,quiet")
		if want := (placement.Observation{Host: "manual", At: exportTime()}); plan.Oldest != want || strings.Join(plan.Stale, ",") != "quiet" {
			s.Errorf("oldest is %v and stale are %v", plan.Oldest, plan.Stale)
		}
		if nodes := s.nodes(); nodes[0].Stale || nodes[0].Heartbeat != time.Hour || nodes[1].Stale || !nodes[2].Stale {
			s.Errorf("got %+v", nodes)
		}

		// A host that gets no rank is nothing that the plan rests on.
		job := registrytest.Job(s, "lively,quiet")
		job.Mapping.Ranks = 4
		plan, err := s.Plan(s.Context(), job)
		testenv.Must(s, err)
		if plan.Oldest.Host != "lively" || plan.Stale != nil {
			s.Errorf("oldest is %v and stale are %v", plan.Oldest, plan.Stale)
		}

		testenv.Must(s, s.Report(s.Context(), "quiet", machine, time.Hour))
		testenv.Must(s, errorOf(s.RegisterXML(s.Context(), "undated", registrytest.XML(s, registrytest.DualRail))))
		if plan := s.plan("manual,undated,quiet"); plan.Oldest != (placement.Observation{Host: "undated"}) || plan.Stale != nil {
			s.Errorf("oldest is %v and stale are %v", plan.Oldest, plan.Stale)
		}
	})
}
