package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store/storetest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func open(t *testing.T, dir string) *boltStore {
	t.Helper()
	return openBounded(t, dir, Retention{})
}

func openBounded(t *testing.T, dir string, retention Retention) *boltStore {
	t.Helper()
	s, err := OpenBolt(dir, retention)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s.(*boltStore)
}

func TestBoltConforms(t *testing.T) {
	storetest.RunBounded(t, func(t *testing.T, retention Retention) (registry.Store, func() registry.Store) {
		dir := t.TempDir()
		s := openBounded(t, dir, retention)
		return s, func() registry.Store {
			testenv.Must(t, s.Close())
			s = openBounded(t, dir, retention)
			return s
		}
	})
}

func TestMemoryConforms(t *testing.T) {
	storetest.Run(t, func(*testing.T) (registry.Store, func() registry.Store) {
		s := &registry.Memory{}
		return s, func() registry.Store { return s }
	})
}

func set(t *testing.T, s Store, name string, record *registry.Record) error {
	_, err := s.Update(t.Context(), name, func(*registry.Record) (*registry.Record, error) { return record, nil })
	return err
}

// inspect returns the number of commits to the nodes' file, and of the topologies in it.
func inspect(t *testing.T, s *boltStore) (commits, topologies int) {
	testenv.Must(t, s.boltNodes.file.db.View(func(tx *bolt.Tx) error {
		commits, topologies = tx.ID(), tx.Bucket([]byte(Topologies)).Stats().KeyN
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
		testenv.Must(t, set(t, s, step.name, step.record))
		if _, got := inspect(t, s); got != step.want {
			t.Errorf("after step %d the file has %d topologies, want %d", i, got, step.want)
		}
	}
}

// Within the bubble a timer would move the clock, and Wait tells when every writer is queued.
func TestWritesShareCommitsWithoutATimer(t *testing.T) {
	node, plan := registrytest.Machine(t, registrytest.DualRail).Node, registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1"))
	synctest.Test(t, func(t *testing.T) {
		s, start := open(t, t.TempDir()), time.Now()
		before, _ := inspect(t, s)

		var writers sync.WaitGroup
		release := make(chan struct{})
		writers.Go(func() {
			_, _ = s.Update(t.Context(), "first", func(*registry.Record) (*registry.Record, error) {
				<-release
				return registrytest.Record("first", node), nil
			})
		})
		synctest.Wait()
		for i := range 200 {
			writers.Go(func() {
				record := registrytest.Record(fmt.Sprint("n", i), node)
				if i == 7 {
					record.Agent.Fingerprint = "not UTF-8: \xff"
				}
				if err := set(t, s, record.Name, record); (err != nil) != (i == 7) {
					t.Errorf("%s: got %v", record.Name, err)
				}
			})
		}
		writers.Go(func() {
			if _, err := s.Update(t.Context(), "bug", func(*registry.Record) (*registry.Record, error) { panic("bug") }); err == nil {
				t.Error("a change that panicked succeeded")
			}
		})
		synctest.Wait()

		// While the nodes' writer is held up, plans are written and nothing uncommitted shows.
		testenv.Must(t, s.PutPlan(t.Context(), plan))
		if all, _ := s.AllRecords(t.Context()); len(all) != 0 {
			t.Errorf("%d records can be read before their commit", len(all))
		}
		close(release)
		writers.Wait()

		all, _ := s.AllRecords(t.Context())
		if after, _ := inspect(t, s); after-before != 2 || len(all) != 200 || time.Since(start) != 0 {
			t.Errorf("%d records took %d commits and %v of waiting, want 200, 2 and none", len(all), after-before, time.Since(start))
		}
	})
}

func TestHeartbeatsAreSavedTogetherNowAndThen(t *testing.T) {
	record := registrytest.Record("n1", registrytest.Machine(t, registrytest.DualRail).Node)
	record.Agent = registry.Agent{Fingerprint: "f", Heartbeat: time.Second}
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		testenv.Must(t, set(t, s, "n1", record))
		before, _ := inspect(t, s)
		for range saveHeartbeatsEvery/time.Second + 10 {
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
	s.boltNodes.file.db.MaxSize = 1
	record := registrytest.Record("n1", registrytest.Machine(t, registrytest.DualRail).Node)
	record.Agent.Fingerprint = strings.Repeat("x", 1<<20)
	if err := set(t, s, "n1", record); !errors.Is(err, fault.Unavailable) || s.Get("n1") != nil {
		t.Fatalf("a full store gave %v and serves %v", err, s.Get("n1") != nil)
	}
	s.boltNodes.file.db.MaxSize = 0
	testenv.Must(t, set(t, s, "n1", record))
}

func TestASecondServerIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		open(t, dir)
		if _, err := OpenBolt(dir, Retention{}); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "another railyardd is using "+dir) {
			t.Errorf("got %v", err)
		}
	})
}

func TestExpiredPlansLeaveAnIdleStore(t *testing.T) {
	plan := registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1"))
	synctest.Test(t, func(t *testing.T) {
		s := openBounded(t, t.TempDir(), Retention{MaxAge: time.Hour})
		testenv.Must(t, s.PutPlan(t.Context(), plan))
		for _, want := range []bool{true, false} {
			time.Sleep(40 * time.Minute)
			if data, err := s.read(t.Context(), Plans, plan.ID); (data != nil) != want || err != nil {
				t.Errorf("the file has the plan: %v, %v; want %v", data != nil, err, want)
			}
		}
	})
}
