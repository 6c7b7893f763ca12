//go:build linux

package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/etcdtest"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// server is a store, and the backend behind it.
type server struct {
	*store.Store
	keys *backend
}

func open(t *testing.T, url string) server {
	t.Helper()
	b, err := Open(t.Context(), Config{URL: url}, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	s := server{store.New(b, store.Retention{}), b.(*backend)}
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

// pair is two servers' stores on one etcd.
type pair struct {
	*testing.T
	cluster *etcdtest.Cluster
	url     string
	a, b    server
	node    *topology.Node
}

func newPair(t *testing.T, cluster *etcdtest.Cluster) *pair {
	url := cluster.NewURL()
	return &pair{t, cluster, url, open(t, url), open(t, url), registrytest.Machine(t, registrytest.DualRail).Node}
}

func (p *pair) set(s server, name string, record *registry.Record) {
	p.Helper()
	_, err := s.Update(p.Context(), name, func(*registry.Record) (*registry.Record, error) { return record, nil })
	testenv.Must(p, err)
}

func (p *pair) get(s server, name string) *registry.Record {
	p.Helper()
	records, err := s.Records(p.Context(), []string{name})
	testenv.Must(p, err)
	return records[0]
}

// count returns how many keys a folder has, and etcd's revision.
func (p *pair) count(folder string) (keys, revision int64) {
	response, err := p.cluster.Client.Get(p.Context(), p.a.keys.prefix+folder, etcd.WithPrefix(), etcd.WithCountOnly())
	testenv.Must(p, err)
	return response.Count, response.Header.Revision
}

func (p *pair) await(what string, done func() bool) {
	p.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("gave up waiting for %s", what)
		}
	}
}

// bump counts in a host's LID, so that a change that is lost or made twice shows.
func (p *pair) bump(s server, name string) {
	_, err := s.Update(p.Context(), name, func(current *registry.Record) (*registry.Record, error) {
		next := registrytest.Record(name, p.node)
		next.Addresses = []topology.Address{{LID: 1}}
		if current != nil {
			next.Addresses[0].LID += current.Addresses[0].LID
		}
		return next, nil
	})
	if err != nil {
		p.Error(err)
	}
}

func TestTwoServers(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{})
	for name, test := range map[string]func(*pair){
		"see each other's writes at once":        readYourWrites,
		"lose no drain to a registration":        drainsSurviveRegistration,
		"share a large cluster's heartbeats":     sharedHeartbeats,
		"leave nothing behind after a sweep":     sweeping,
		"keep a topology that is taken up again": topologyTakenUp,
		"write a topology in use only once":      topologyInUse,
		"catch up past a compaction":             missedHistory,
		"keep a lease that is taken up again":    leaseTakenUp,
		"name damage, and outlast it":            damageUnderWay,
		"take a repeated transaction for done":   repeatedTransaction,
	} {
		t.Run(name, func(t *testing.T) { test(newPair(t, cluster)) })
	}
}

func readYourWrites(p *pair) {
	plan := registrytest.Plan(p, registrytest.DualRail, registrytest.Job(p, "n1"))
	for i := range 40 {
		p.bump(p.a, "n1")
		if got := p.get(p.b, "n1").Addresses[0].LID; int(got) != i+1 {
			p.Fatalf("after write %d the other server read %d", i+1, got)
		}
		plan.ID = fmt.Sprint(i)
		testenv.Must(p, p.a.PutPlan(p.Context(), plan))
		if got, err := p.b.Plan(p.Context(), plan.ID); got == nil {
			p.Fatalf("the other server lacks plan %d: %v", i, err)
		}
		testenv.Must(p, p.a.PutLeases(p.Context(), []cluster.Lease{{Job: cluster.JobID(i + 1), Host: "n1", State: cluster.Held}}))
		if got, err := p.b.HeldLeases(p.Context(), "n1"); len(got) != i+1 {
			p.Fatalf("the other server has %d leases of %d: %v", len(got), i+1, err)
		}
		p.a, p.b = p.b, p.a
	}
}

func drainsSurviveRegistration(p *pair) {
	machine := registrytest.Machine(p, registrytest.EightRail)
	register := func() error {
		_, err := (&registry.Registry{Store: p.a}).Register(p.Context(), "n1", machine, time.Now())
		return err
	}
	testenv.Must(p, register())
	var all sync.WaitGroup
	for _, port := range machine.Node.Ports() {
		all.Go(func() {
			if err := errors.Join(register(), register()); err != nil {
				p.Error(err)
			}
		})
		all.Go(func() {
			if err := (&registry.Registry{Store: p.b}).Drain(p.Context(), "n1", port.Name(), ""); err != nil {
				p.Error(err)
			}
		})
	}
	all.Wait()
	if got := p.get(p.a, "n1").Drains; len(got) != len(machine.Node.Ports()) {
		p.Errorf("only %v are drained", got)
	}
}

func sharedHeartbeats(p *pair) {
	const hosts = 10_000
	agent, at := registry.Agent{Fingerprint: "f", Heartbeat: 10 * time.Second}, time.Unix(1700000000, 0)
	record := registrytest.Record("n0", p.node)
	record.Agent = agent
	p.set(p.a, "n0", record)
	first, err := p.a.keys.Range(p.Context(), store.Hosts, "n0", "n1")
	testenv.Must(p, err)
	names, writes := make([]string, hosts), make([]store.Write, hosts)
	for i := range names {
		names[i] = fmt.Sprint("n", i)
		writes[i].Entries = []store.Entry{{Section: store.Hosts, Key: names[i], Value: first[0].Value}}
	}
	_, err = p.a.keys.Commit(p.Context(), writes...)
	testenv.Must(p, err)

	_, before := p.count("")
	for _, name := range names {
		if known, err := p.a.Confirm(p.Context(), name, agent, at); !known {
			p.Fatalf("%s is not known: %v", name, err)
		}
	}
	allFresh := func(s server) bool {
		records, err := s.Records(p.Context(), names)
		testenv.Must(p, err)
		for _, record := range records {
			if !record.ObservedAt.Equal(at) {
				return false
			}
		}
		return true
	}
	p.await("the other server to hear", func() bool { return allFresh(p.b) })
	if _, after := p.count(""); after-before > hosts/100 {
		p.Errorf("%d heartbeats took %d writes", hosts, after-before)
	}

	for i := range 40 {
		_, err = p.a.keys.Commit(p.Context(), store.Write{Entries: []store.Entry{{Section: store.Heard, Key: fmt.Sprint(i)}}})
		testenv.Must(p, err)
	}
	testenv.Must(p, p.b.Sweep(p.Context()))
	if batches, _ := p.count(folderOf(store.Heard)); batches != 1 || !allFresh(open(p.T, p.url)) {
		p.Errorf("want one batch, with all that a new server needs; got %d", batches)
	}
}

func sweeping(p *pair) {
	large := make([]byte, 2*chunkBytes)
	lease := cluster.Lease{Job: 1, Host: "n1", State: cluster.Held, Journal: large}
	for range 3 {
		testenv.Must(p, p.a.PutLeases(p.Context(), []cluster.Lease{lease}))
	}
	// This stands for a server that died before it committed.
	testenv.Must(p, p.a.keys.begin().put(p.Context(), keyOf(store.Plans, "abandoned"), large))
	p.set(p.a, "n1", registrytest.Record("n1", registrytest.Machine(p, registrytest.EightRail).Node))
	p.set(p.a, "n1", registrytest.Record("n1", p.node))

	_, old := p.count("")
	revision := old
	for _, step := range []struct {
		after time.Duration
		want  map[string]int64
	}{
		{0, map[string]int64{chunksFolder: 6, folderOf(store.Topologies): 1}},
		{time.Hour, map[string]int64{chunksFolder: 3, receiptsFolder: 0}},
	} {
		var err error
		revision, err = p.b.keys.sweep(p.Context(), revision, time.Now().Add(step.after))
		testenv.Must(p, err)
		got := maps.Clone(step.want)
		for folder := range got {
			got[folder], _ = p.count(folder)
		}
		if !maps.Equal(got, step.want) {
			p.Errorf("after %v the folders have %v keys, want %v", step.after, got, step.want)
		}
	}
	if _, err := p.cluster.Client.Get(p.Context(), "any", etcd.WithRev(old-1)); err == nil {
		p.Error("etcd still has its history")
	}
	if got, err := p.a.JobLeases(p.Context(), 1, ""); err != nil || len(got[0].Journal) != len(large) || p.get(p.a, "n1") == nil {
		p.Errorf("a sweep took what was in use: %v", err)
	}
}

func topologyTakenUp(p *pair) {
	var all sync.WaitGroup
	for range 40 {
		p.set(p.a, "n2", registrytest.Record("n2", p.node))
		p.set(p.a, "n1", nil)
		all.Go(func() { p.set(p.b, "n2", nil) })
		p.set(p.a, "n1", registrytest.Record("n1", p.node))
		all.Wait()
		if kept, _ := p.count(folderOf(store.Topologies)); kept != 1 {
			p.Fatal("a host's topology was dropped")
		}
	}
}

func topologyInUse(p *pair) {
	version := func() int64 {
		kept, err := p.a.keys.Range(p.Context(), store.Topologies, "", strings.Repeat("\xff", 33))
		if err != nil || len(kept) != 1 {
			p.Fatalf("the store has %d topologies: %v", len(kept), err)
		}
		return kept[0].Version
	}
	p.set(p.a, "n1", registrytest.Record("n1", p.node))
	first := version()
	p.set(p.b, "n2", registrytest.Record("n2", p.node))
	if version() != first {
		p.Error("a like host wrote the topology again")
	}

	// The other server removes the last hosts, and so the topology, after this one has seen it in use.
	var once sync.Once
	late := store.New(meddled{p.a.keys, func() { once.Do(func() { p.set(p.b, "n1", nil); p.set(p.b, "n2", nil) }) }}, store.Retention{})
	p.set(server{Store: late}, "n3", registrytest.Record("n3", p.node))
	if version() == first || p.get(open(p.T, p.url), "n3") == nil {
		p.Error("the new host did not bring its topology back")
	}

	// A like host that keeps changing does not keep a new one out.
	var tries int
	busy := store.New(meddled{p.a.keys, func() {
		if tries++; tries < 10 {
			p.set(p.b, "n3", registrytest.Record("n3", p.node))
		}
	}}, store.Retention{})
	if p.set(server{Store: busy}, "n4", registrytest.Record("n4", p.node)); tries > 2 {
		p.Errorf("the new host took %d tries", tries)
	}
}

// meddled calls before ahead of each commit.
type meddled struct {
	store.Backend
	before func()
}

func (m meddled) Commit(ctx context.Context, writes ...store.Write) (bool, error) {
	m.before()
	return m.Backend.Commit(ctx, writes...)
}

func leaseTakenUp(p *pair) {
	var all sync.WaitGroup
	for range 40 {
		testenv.Must(p, p.a.PutLeases(p.Context(), []cluster.Lease{{Job: 1, Host: "n1", State: cluster.Idle, EndedAt: time.Unix(1, 0)}}))
		all.Go(func() {
			if err := p.b.DropLeases(p.Context(), time.Now()); err != nil {
				p.Error(err)
			}
		})
		testenv.Must(p, p.a.PutLeases(p.Context(), []cluster.Lease{{Job: 1, Host: "n1", State: cluster.Held}}))
		all.Wait()
		if kept, err := p.a.JobLeases(p.Context(), 1, ""); len(kept) != 1 {
			p.Fatalf("a held lease was dropped: %v", err)
		}
	}
}

func missedHistory(p *pair) {
	p.bump(p.a, "gone")
	p.get(p.b, "gone")
	// While the lock is held, the watch has ended and no other can begin.
	p.b.keys.mirror.update(func() {
		p.b.keys.mirror.endWatch()
		p.set(p.a, "gone", nil)
		p.bump(p.a, "new")
		p.bump(p.a, "new")
		_, revision := p.count("")
		testenv.Must(p, p.a.keys.compact(p.Context(), revision))
	})
	if p.get(p.b, "gone") != nil || p.get(p.b, "new").Addresses[0].LID != 2 {
		p.Error("the other server serves what it had")
	}
}

func damageUnderWay(p *pair) {
	p.bump(p.a, "n1")
	key := p.a.keys.prefix + keyOf(store.Hosts, "n2")
	_, err := p.cluster.Client.Put(p.Context(), key, "=damaged")
	testenv.Must(p, err)
	testenv.Must(p, p.a.PutLeases(p.Context(), []cluster.Lease{{Job: 1, Host: "n1", State: cluster.Held}}))
	if err := p.b.Ping(p.Context()); err == nil || !strings.Contains(err.Error(), `hosts/n2": wrong checksum`) {
		p.Errorf("got %v", err)
	}
	_, err = p.cluster.Client.Delete(p.Context(), key)
	testenv.Must(p, err)
	p.await("the store to be served again", func() bool { return p.b.Ping(p.Context()) == nil })
}

// answerLost makes each transaction twice, as when the first answer does not come.
type answerLost struct{ etcd.KV }

func (kv answerLost) Do(ctx context.Context, op etcd.Op) (etcd.OpResponse, error) {
	if op.IsTxn() {
		if response, err := kv.KV.Do(ctx, op); err != nil {
			return response, err
		}
	}
	return kv.KV.Do(ctx, op)
}

func repeatedTransaction(p *pair) {
	p.a.keys.client.KV = answerLost{p.a.keys.client.KV}
	p.bump(p.a, "n1")
	if got := p.get(p.b, "n1").Addresses[0].LID; got != 1 {
		p.Errorf("the change was made %d times", got)
	}
}

func TestCallsRideOutALeaderThatHangs(t *testing.T) {
	t.Parallel()
	p := newPair(t, etcdtest.Start(t, etcdtest.Options{Members: 3}))
	const writes = 3
	p.cluster.Leader().Freeze()
	var all sync.WaitGroup
	for _, s := range []server{p.a, p.b} {
		all.Go(func() {
			for range writes {
				p.bump(s, "n1")
			}
		})
	}
	all.Wait()
	if got := p.get(p.a, "n1").Addresses[0].LID; got != 2*writes {
		t.Errorf("%d changes counted as %d", 2*writes, got)
	}
}
