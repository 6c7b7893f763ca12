//go:build linux

package store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/registry/store/boltstore"
	"github.com/railyard-hpc/railyard/internal/registry/store/etcdstore"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/etcdtest"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// place returns a function that opens one new store, as often as it is called.
type place func(t *testing.T, retention store.Retention) (open func() registry.Store)

// durable closes a store before it opens it again.
func durable(t *testing.T, retention store.Retention, open func() (store.Backend, error)) func() registry.Store {
	var s *store.Store
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return func() registry.Store {
		if s != nil {
			testenv.Must(t, s.Close())
		}
		backend, err := open()
		testenv.Must(t, err)
		s = store.New(backend, retention)
		return s
	}
}

func TestInMemory(t *testing.T) {
	testAll(t, func(*testing.T, store.Retention) func() registry.Store {
		s := &registry.Memory{}
		return func() registry.Store { return s }
	})
}

func TestInADirectory(t *testing.T) {
	testWithRetention(t, func(t *testing.T, retention store.Retention) func() registry.Store {
		dir := t.TempDir()
		return durable(t, retention, func() (store.Backend, error) { return boltstore.Open(dir) })
	})
}

func TestInEtcd(t *testing.T) {
	cluster := etcdtest.Start(t, etcdtest.Options{})
	testWithRetention(t, func(t *testing.T, retention store.Retention) func() registry.Store {
		config := etcdstore.Config{URL: cluster.NewURL()}
		return durable(t, retention, func() (store.Backend, error) { return etcdstore.Open(t.Context(), config, slog.Default()) })
	})
}

// testAll runs what every store must pass, each test on a store of its own.
func testAll(t *testing.T, newPlace place) {
	for name, test := range map[string]func(*subject){
		"a record comes back whole":           wholeRecord,
		"records are listed by name":          listing,
		"like topologies are shared":          sharing,
		"a failed change changes nothing":     failedChange,
		"concurrent changes are all kept":     concurrentChanges,
		"a heartbeat confirms only its agent": heartbeats,
		"a lease comes back whole":            wholeLease,
		"held leases are listed by host":      heldLeases,
		"ended leases are dropped by age":     droppedLeases,
		"a plan comes back whole":             wholePlan,
		"large values come back whole":        largeValues,
		"stricter rules leave a store open":   outdatedTopology,
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{T: t, node: registrytest.Machine(t, registrytest.DualRail).Node}
			s.open = newPlace(t, store.Retention{})
			s.reopen()
			test(s)
		})
	}
}

type subject struct {
	*testing.T
	store registry.Store
	open  func() registry.Store
	node  *topology.Node
}

func (s *subject) reopen() { s.store = s.open() }

func (s *subject) set(name string, record *registry.Record) {
	s.Helper()
	_, err := s.store.Update(s.Context(), name, func(*registry.Record) (*registry.Record, error) { return record, nil })
	testenv.Must(s, err)
}

func (s *subject) get(names ...string) []*registry.Record {
	s.Helper()
	records, err := s.store.Records(s.Context(), names)
	testenv.Must(s, err)
	return records
}

func (s *subject) expect(name string, want *registry.Record) {
	s.Helper()
	if diff := registrytest.Diff(want, s.get(name)[0]); diff != "" {
		s.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func wholeRecord(s *subject) {
	at := time.Unix(1700000000, 5)
	want := &registry.Record{
		Name: "n1", FullName: "n1.example.org", Topology: s.node, Digest: registry.DigestOf(s.node),
		Addresses:  []topology.Address{{Port: "mlx4_0:1", LID: 7, GUID: "0002:c903:00a0:0001"}},
		Board:      topology.Board{Product: "R910", BIOS: "2.1", Memory: []uint64{1 << 36}},
		Problems:   []topology.LinkProblem{{Port: topology.PortID{Device: "mlx4_0", Number: 1}, Kind: topology.LinkDown, Detail: "is down", At: at, Rate: 56}},
		ObservedAt: at,
		Agent:      registry.Agent{Fingerprint: "f", Heartbeat: time.Second},
		Drains:     map[topology.PortID]topology.Drain{s.node.Ports()[1].ID(): {Reason: "câble", By: "root", At: at}, {Device: "rxe0", Number: 1}: {}},
	}
	s.set("n1", want)
	s.expect("n1", want)
	s.reopen()
	s.expect("n1", want)
	s.set("n1", nil)
	s.expect("n1", nil)
	s.reopen()
	s.expect("n1", nil)
}

func listing(s *subject) {
	for _, name := range []string{"b", "c", "a"} {
		s.set(name, registrytest.Record(name, s.node))
	}
	all, err := s.store.AllRecords(s.Context())
	testenv.Must(s, err)
	if diff := registrytest.Diff(s.get("a", "b", "c"), all); diff != "" {
		s.Error(diff)
	}
	if got := s.get("c", "absent", "a"); got[0].Name != "c" || got[1] != nil || got[2].Name != "a" {
		s.Errorf("records came in the wrong places: %v", got)
	}
}

func sharing(s *subject) {
	other := registrytest.Machine(s, registrytest.EightRail).Node
	s.set("n1", registrytest.Record("n1", s.node))
	s.set("n2", registrytest.Record("n2", s.node.WithOwnCards()))
	s.set("n3", registrytest.Record("n3", other))
	for range 2 {
		if got := s.get("n1", "n2", "n3"); got[0].Topology != got[1].Topology || got[0].Topology == got[2].Topology {
			s.Error("like hosts must share a topology, and unlike hosts must not")
		}
		s.reopen()
	}
	// A topology outlives the host that brought it.
	s.set("n1", registrytest.Record("n1", other))
	s.set("n3", nil)
	s.reopen()
	s.expect("n1", registrytest.Record("n1", other))
	s.expect("n2", registrytest.Record("n2", s.node))
}

func failedChange(s *subject) {
	want, refusal := registrytest.Record("n1", s.node), errors.New("refused")
	s.set("n1", want)
	if _, err := s.store.Update(s.Context(), "n1", func(*registry.Record) (*registry.Record, error) { return nil, refusal }); !errors.Is(err, refusal) {
		s.Errorf("got %v, want the change's error", err)
	}
	ended, cancel := context.WithCancel(s.Context())
	cancel()
	if _, err := s.store.Update(ended, "n1", func(*registry.Record) (*registry.Record, error) { return nil, nil }); !errors.Is(err, context.Canceled) {
		s.Errorf("got %v, want the context's error", err)
	}
	s.reopen()
	s.expect("n1", want)
}

func concurrentChanges(s *subject) {
	const writers = 100
	s.set("n1", registrytest.Record("n1", s.node))
	var all sync.WaitGroup
	var tries atomic.Int32
	for i := range writers {
		all.Go(func() {
			_, err := s.store.Update(s.Context(), "n1", func(current *registry.Record) (*registry.Record, error) {
				if tries.Add(1); i%2 == 1 {
					return nil, errors.New("refused")
				}
				next := *current
				next.Drains = map[topology.PortID]topology.Drain{{Device: fmt.Sprint("dev", i), Number: 1}: {}}
				maps.Copy(next.Drains, current.Drains)
				return &next, nil
			})
			if (err != nil) != (i%2 == 1) {
				s.Errorf("writer %d got %v", i, err)
			}
		})
	}
	all.Wait()
	if tries.Load() != writers {
		s.Errorf("%d changes on one server took %d tries", writers, tries.Load())
	}
	s.reopen()
	if got := len(s.get("n1")[0].Drains); got != writers/2 {
		s.Errorf("%d of %d changes were kept", got, writers/2)
	}
}

func heartbeats(s *subject) {
	start, agent := time.Unix(1700000000, 0), registry.Agent{Fingerprint: "f", Heartbeat: time.Second}
	record := registrytest.Record("n1", s.node)
	record.ObservedAt, record.Agent = start, agent
	s.set("n1", record)
	s.set("manual", registrytest.Record("manual", s.node))
	for _, c := range []struct {
		name  string
		agent registry.Agent
		after time.Duration
		known bool
	}{
		{"n1", agent, time.Minute, true},
		{"n1", agent, time.Second, true},
		{"n1", registry.Agent{Fingerprint: "g", Heartbeat: time.Second}, time.Hour, false},
		{"n1", registry.Agent{Fingerprint: "f", Heartbeat: time.Minute}, time.Hour, false},
		{"manual", registry.Agent{}, time.Hour, false},
		{"absent", agent, time.Hour, false},
	} {
		if known, err := s.store.Confirm(s.Context(), c.name, c.agent, start.Add(c.after)); known != c.known || err != nil {
			s.Errorf("%+v: got %v, %v", c, known, err)
		}
	}
	want := *record
	want.ObservedAt = start.Add(time.Minute)
	s.expect("n1", &want)
	s.reopen()
	s.expect("n1", &want)
}

func wholePlan(s *subject) {
	want := registrytest.Plan(s, registrytest.UnknownLocality, registrytest.Job(s, "n[1-3]"))
	testenv.Must(s, s.store.PutPlan(s.Context(), want))
	s.reopen()
	got, err := s.store.Plan(s.Context(), want.ID)
	testenv.Must(s, err)
	if diff := registrytest.Diff(want, got); diff != "" {
		s.Error(diff)
	}
	for _, id := range []string{"", "absent"} {
		if got, err := s.store.Plan(s.Context(), id); got != nil || err != nil {
			s.Errorf("plan %q: got %v, %v", id, got, err)
		}
	}
}
