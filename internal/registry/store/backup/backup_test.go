//go:build linux

package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/registry/store/backup"
	"github.com/railyard-hpc/railyard/internal/registry/store/boltstore"
	"github.com/railyard-hpc/railyard/internal/registry/store/etcdstore"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/etcdtest"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// place is where a store of either kind may be: a directory, or else a URL.
type place struct{ dir, url string }

func (p place) tryOpen(t testing.TB) (store.Backend, error) {
	if p.url == "" {
		return boltstore.Open(p.dir)
	}
	return etcdstore.Open(t.Context(), etcdstore.Config{URL: p.url}, slog.Default())
}

func (p place) open(t testing.TB) *store.Store {
	t.Helper()
	backend, err := p.tryOpen(t)
	testenv.Must(t, err)
	s := store.New(backend, store.Retention{})
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func (p place) restore(ctx context.Context, entries store.Entries) error {
	if p.url == "" {
		return boltstore.Restore(ctx, p.dir, entries)
	}
	return etcdstore.Restore(ctx, etcdstore.Config{URL: p.url}, entries)
}

func inEachBackend(t *testing.T, test func(t *testing.T, newPlace func() place)) {
	t.Run("bbolt", func(t *testing.T) { test(t, func() place { return place{dir: t.TempDir()} }) })
	t.Run("etcd", func(t *testing.T) {
		cluster := etcdtest.Start(t, etcdtest.Options{})
		test(t, func() place { return place{url: cluster.NewURL()} })
	})
}

func write(t testing.TB, s *store.Store) []byte {
	t.Helper()
	var file bytes.Buffer
	testenv.Must(t, backup.Write(t.Context(), &file, s))
	return file.Bytes()
}

func read(file []byte) store.Entries { return backup.Read("the file", bytes.NewReader(file)) }

// populate gives a store something of everything that it keeps.
func populate(t testing.TB, s *store.Store) *store.Store {
	at := time.Date(2026, 3, 1, 12, 0, 0, 5, time.UTC)
	f, ctx := registry.Registry{Store: s, Now: func() time.Time { return at }}, caller.With(t.Context(), caller.Caller{Role: caller.User, Name: "ada"})
	for i, example := range []string{registrytest.DualRail, registrytest.DualRail, registrytest.UnknownLocality} {
		_, err := f.Register(ctx, fmt.Sprint("n", i+1), registrytest.Machine(t, example), at.Add(-time.Hour))
		testenv.Must(t, err)
	}
	gpus := registrytest.Machine(t, registrytest.EightRail)
	// A plan keeps what a site rule set, beside the rate that the port reports.
	measured := gpus.Node.Ports()[0]
	measured.Rate = 400
	measured.SetRate(300, "site.toml:1")
	gpus.Addresses = []topology.Address{{Port: gpus.Node.Ports()[0].Name(), LID: 7, GUID: "0002:c903:00a0:0001"}}
	err := f.Report(ctx, "gpu1", registry.Agent{Fingerprint: "f", Heartbeat: time.Second}, gpus)
	testenv.Must(t, errors.Join(err, f.Drain(ctx, "n2", "mlx4_0", "câble")))
	for _, hosts := range []string{"n[1-3]", "gpu1"} {
		_, err := f.Plan(ctx, registrytest.Job(t, hosts))
		testenv.Must(t, err)
	}
	held := cluster.Lease{Job: 7, Host: "n1", User: "ada", CPUs: 4, State: cluster.Held, GrantedAt: at, Claim: []byte("claim"), Journal: []byte("\x00\xff")}
	ended := held
	ended.Host, ended.State, ended.EndedAt, ended.Note = "n2", cluster.Ended, at.Add(time.Minute), "a note"
	// The journal is past what etcd takes in one piece.
	ended.Journal = bytes.Repeat([]byte("journal\n"), 60_000)
	testenv.Must(t, s.PutLeases(ctx, []cluster.Lease{held, ended}))
	return s
}

func sample(t testing.TB) []byte { return write(t, populate(t, place{dir: t.TempDir()}.open(t))) }

func TestARestoreGivesBackAllOrNothing(t *testing.T) {
	file, nothing := sample(t), write(t, place{dir: t.TempDir()}.open(t))
	inEachBackend(t, func(t *testing.T, newPlace func() place) {
		target := newPlace()
		expect := func(want []byte, when string) {
			t.Helper()
			s := target.open(t)
			if !bytes.Equal(write(t, s), want) {
				t.Errorf("the store has the wrong contents %s", when)
			}
			testenv.Must(t, s.Close())
		}
		// It is large enough for part of it to be written before the end turns out to be missing.
		err := target.restore(t.Context(), func(yield func(store.Entry, error) bool) {
			if yield(store.Entry{Section: store.Plans, Key: "large", Value: make([]byte, 9<<20)}, nil) {
				read(file[:len(file)-1])(yield)
			}
		})
		if !errors.Is(err, fault.BadInput) {
			t.Errorf("a file that is cut short gave %v", err)
		}
		expect(nothing, "after a failure")

		testenv.Must(t, target.restore(t.Context(), read(file)))
		expect(file, "after a restore")
		if err := target.restore(t.Context(), read(nothing)); err == nil || !strings.Contains(err.Error(), "is not empty") {
			t.Errorf("a second restore gave %v", err)
		}
		expect(file, "after a refusal")
	})
}

func TestARestoreThatDiedIsNotServedAndCanBeRepeated(t *testing.T) {
	file := sample(t)
	inEachBackend(t, func(t *testing.T, newPlace func() place) {
		target := newPlace()
		func() {
			defer func() { _ = recover() }()
			_ = target.restore(t.Context(), func(yield func(store.Entry, error) bool) {
				read(file)(yield)
				panic("killed")
			})
		}()
		if _, err := target.tryOpen(t); err == nil || !strings.Contains(err.Error(), "'railyardd restore' again") {
			t.Fatalf("got %v", err)
		}
		testenv.Must(t, target.restore(t.Context(), read(file)))
		if !bytes.Equal(write(t, target.open(t)), file) {
			t.Error("the store has the wrong contents")
		}
	})
}

// A writer that registers a host and then plans on it, over and over, is never more than one host ahead of its plans.
func TestABackupIsOfOneInstant(t *testing.T) {
	inEachBackend(t, func(t *testing.T, newPlace func() place) {
		s, machine := newPlace().open(t), registrytest.Machine(t, registrytest.DualRail)
		f := registry.Registry{Store: s}
		ctx, stop := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			defer stop()
			for i := range 30 {
				host := fmt.Sprint("n", i)
				_, err := f.Register(ctx, host, machine, time.Time{})
				if err == nil {
					_, err = f.Plan(ctx, registrytest.Job(t, host))
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
		for ctx.Err() == nil {
			contents, err := backup.Check("the file", bytes.NewReader(write(t, s)))
			if ahead := contents[store.Hosts] - contents[store.Plans]; err != nil || ahead < 0 || ahead > 1 {
				t.Fatalf("a backup has %v: %v", contents, err)
			}
		}
	})
}

func TestDamageAnywhereIsRefused(t *testing.T) {
	s := place{dir: t.TempDir()}.open(t)
	_, err := (&registry.Registry{Store: s}).Register(t.Context(), "n1", registrytest.Machine(t, registrytest.DualRail), time.Time{})
	testenv.Must(t, err)
	file := write(t, s)
	all := func(file []byte) (text string, err error) {
		for entry, err := range read(file) {
			if err != nil {
				return "", err
			}
			text += fmt.Sprint(entry)
		}
		return text, nil
	}
	whole, err := all(file)
	testenv.Must(t, err)
	for at := range file {
		if _, err := all(file[:at]); !errors.Is(err, fault.BadInput) {
			t.Errorf("the first %d bytes gave %v", at, err)
		}
		flipped := bytes.Clone(file)
		flipped[at] ^= 4
		// gzip has a few bytes that mean nothing.
		if got, err := all(flipped); !errors.Is(err, fault.BadInput) && got != whole {
			t.Errorf("a flipped bit in byte %d gave %v", at, err)
		}
	}
	if _, err := all(bytes.Replace(file, []byte("backup "), []byte("backup 9"), 1)); err == nil || !strings.Contains(err.Error(), "the file has format 9") {
		t.Errorf("a newer file gave %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := backup.Check("the file", bytes.NewReader(file)); err != nil && !errors.Is(err, fault.BadInput) {
			t.Errorf("got an error of no kind: %v", err)
		}
	})
}
