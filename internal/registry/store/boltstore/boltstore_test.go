package boltstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// opened is a store, and the directory behind it.
type opened struct {
	*store.Store
	backend *directory
}

func open(t testing.TB, dir string) opened {
	t.Helper()
	backend, err := Open(dir)
	testenv.Must(t, err)
	s := opened{store.New(backend, store.Retention{MaxAge: time.Hour}), backend.(*directory)}
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func (s opened) nodes() *file { return s.backend.fileOf(store.Hosts) }

func register(t testing.TB, s opened, name string, record *registry.Record) error {
	_, err := s.Update(t.Context(), name, func(*registry.Record) (*registry.Record, error) { return record, nil })
	return err
}

// inspect returns the number of commits to the nodes' file, and of the topologies in it.
func inspect(t *testing.T, s opened) (commits, topologies int) {
	testenv.Must(t, s.nodes().db.View(func(tx *bolt.Tx) error {
		commits, topologies = tx.ID(), tx.Bucket([]byte(store.Topologies)).Stats().KeyN
		return nil
	}))
	return commits, topologies
}

func TestTopologiesAreKeptOnceAndCollected(t *testing.T) {
	s := open(t, t.TempDir())
	a, b := registrytest.Machine(t, registrytest.DualRail).Node, registrytest.Machine(t, registrytest.EightRail).Node
	for i, step := range []struct {
		name   string
		record *registry.Record
		want   int
	}{
		{"n1", registrytest.Record("n1", a), 1},
		{"n2", registrytest.Record("n2", a), 1},
		{"n1", registrytest.Record("n1", b), 2},
		{"n2", registrytest.Record("n2", b), 1},
		{"n1", nil, 1},
		{"n2", nil, 0},
	} {
		testenv.Must(t, register(t, s, step.name, step.record))
		if _, got := inspect(t, s); got != step.want {
			t.Errorf("after step %d the file has %d topologies, want %d", i, got, step.want)
		}
	}
}

func TestWritesShareACommit(t *testing.T) {
	const writers = 200
	s, node := open(t, t.TempDir()), registrytest.Machine(t, registrytest.DualRail).Node
	before, _ := inspect(t, s)

	// This stands for a commit that takes long.
	testenv.Must(t, s.nodes().writing.Acquire(t.Context(), 1))
	var all sync.WaitGroup
	for i := range writers {
		all.Go(func() {
			record := registrytest.Record(fmt.Sprint("n", i), node)
			if i == 7 {
				record.Agent.Fingerprint = "not UTF-8: \xff"
			}
			if err := register(t, s, record.Name, record); (err != nil) != (i == 7) {
				t.Errorf("%s: got %v", record.Name, err)
			}
		})
	}
	for queued := 0; queued < writers-1; time.Sleep(time.Millisecond) {
		s.nodes().queueing.Lock()
		queued = len(s.nodes().queue)
		s.nodes().queueing.Unlock()
	}

	// Meanwhile plans are written, and nothing uncommitted shows.
	testenv.Must(t, s.PutPlan(t.Context(), registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1"))))
	if records, _ := s.AllRecords(t.Context()); len(records) != 0 {
		t.Errorf("%d records can be read before their commit", len(records))
	}
	s.nodes().writing.Release(1)
	all.Wait()

	records, _ := s.AllRecords(t.Context())
	if after, _ := inspect(t, s); after-before != 1 || len(records) != writers-1 {
		t.Errorf("%d records took %d commits, want %d and 1", len(records), after-before, writers-1)
	}
}

func TestAWriteGivesUpOnADiskThatHangs(t *testing.T) {
	plan := registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1"))
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		plans := s.backend.fileOf(store.Plans)
		testenv.Must(t, plans.writing.Acquire(t.Context(), 1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := s.PutPlan(ctx, plan); !errors.Is(err, context.DeadlineExceeded) || len(plans.queue) != 0 {
			t.Errorf("got %v, with %d writes still queued", err, len(plans.queue))
		}
	})
}

// Two hosts that swap topologies, over and over, leave each unused just as the other takes it up.
func TestATopologyThatIsTakenUpAgainStays(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	nodes := []*topology.Node{registrytest.Machine(t, registrytest.DualRail).Node, registrytest.Machine(t, registrytest.EightRail).Node}
	var all sync.WaitGroup
	for h, name := range []string{"n1", "n2"} {
		all.Go(func() {
			for i := range 100 {
				if err := register(t, s, name, registrytest.Record(name, nodes[(h+i)%2])); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	testenv.Must(t, s.Close())
	open(t, dir)
}

// heldUp is a backend whose deletions of leases wait.
type heldUp struct {
	store.Backend
	deleting atomic.Int32
	release  chan struct{}
}

func (h *heldUp) Commit(ctx context.Context, writes ...store.Write) (bool, error) {
	if writes[0].Entries[0].Deleted {
		h.deleting.Add(1)
		<-h.release
	}
	return h.Backend.Commit(ctx, writes...)
}

func TestOneReportDeletesTheSurplusAndASweepTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &heldUp{Backend: open(t, t.TempDir()).backend, release: make(chan struct{})}
		s := store.New(backend, store.Retention{OwnerBytes: 1})
		for i := range 10 {
			go func() {
				host := fmt.Sprint("n", i)
				if err := (&registry.Registry{Store: s}).ReportLeases(t.Context(), host, []cluster.Lease{{Job: 1, Host: host, State: cluster.Ended}}); err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
		}
		if got := backend.deleting.Load(); got != 1 {
			t.Errorf("%d reports delete at once", got)
		}
		close(backend.release)
		synctest.Wait()
		testenv.Must(t, s.Sweep(t.Context()))
		if left, err := s.JobLeases(t.Context(), 1, ""); len(left) != 0 || err != nil {
			t.Errorf("%d leases are left past the quota: %v", len(left), err)
		}
	})
}

func TestHeartbeatsAreSavedTogetherNowAndThen(t *testing.T) {
	record := registrytest.Record("n1", registrytest.Machine(t, registrytest.DualRail).Node)
	record.Agent = registry.Agent{Fingerprint: "f", Heartbeat: time.Second}
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		testenv.Must(t, register(t, s, "n1", record))
		before, _ := inspect(t, s)
		for range heartbeatDelay/time.Second + 10 {
			time.Sleep(time.Second)
			if known, err := s.Confirm(t.Context(), "n1", record.Agent, time.Now()); !known || err != nil {
				t.Fatal(known, err)
			}
		}
		if after, _ := inspect(t, s); after-before != 1 {
			t.Errorf("the heartbeats took %d commits, want 1", after-before)
		}
	})
}

func TestAWriteThatFailsIsNotServed(t *testing.T) {
	s := open(t, t.TempDir())
	s.nodes().db.MaxSize = 1
	record := registrytest.Record("n1", registrytest.Machine(t, registrytest.DualRail).Node)
	record.Agent.Fingerprint = strings.Repeat("x", 1<<20)
	if err := register(t, s, "n1", record); !errors.Is(err, fault.Unavailable) || s.LastKnown([]string{"n1"})[0] != nil {
		t.Fatalf("a full store gave %v and serves %v", err, s.LastKnown([]string{"n1"})[0] != nil)
	}
	s.nodes().db.MaxSize = 0
	testenv.Must(t, register(t, s, "n1", record))
}

func TestASecondServerIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		open(t, dir)
		if _, err := Open(dir); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "another railyardd is using "+dir) {
			t.Errorf("got %v", err)
		}
	})
}

func TestASweepDeletesExpiredPlans(t *testing.T) {
	plan := registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1"))
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		testenv.Must(t, s.PutPlan(t.Context(), plan))
		for _, want := range []bool{true, false} {
			time.Sleep(40 * time.Minute)
			testenv.Must(t, s.Sweep(t.Context()))
			if data, err := s.backend.Range(t.Context(), store.Plans, "", "~"); (data != nil) != want || err != nil {
				t.Errorf("the file has the plan: %v, %v; want %v", data != nil, err, want)
			}
		}
	})
}
