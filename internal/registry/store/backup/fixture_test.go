//go:build linux

package backup_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/etcdtest"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/topology"
	storev1 "github.com/railyard-hpc/railyard/proto/railyard/store/v1"
)

// A fixture is a zip file of one store in every form, and of what it held. None is ever changed or removed.
const (
	boltFolder   = "bbolt"
	etcdFile     = "etcd.json"
	backupFile   = "backup"
	contentsFile = "contents.json"
)

var newFixture = flag.String("new-fixture", "", "write testdata/format-VERSION-`NAME`.zip")

func fixtures(t *testing.T, version string) []string {
	paths, err := filepath.Glob("testdata/format-" + version + "-*.zip")
	testenv.Must(t, err)
	return paths
}

func TestThisFormatHasAFixture(t *testing.T) {
	if *newFixture != "" {
		writeFixture(t, fmt.Sprintf("testdata/format-%d-%s.zip", store.FormatVersion, *newFixture))
	}
	if fixtures(t, fmt.Sprint(store.FormatVersion)) == nil {
		t.Errorf("format %d has no fixture; run this test with -new-fixture NAME", store.FormatVersion)
	}
}

func TestFixturesOpenWhole(t *testing.T) {
	for _, path := range fixtures(t, "*") {
		files, err := zip.OpenReader(path)
		testenv.Must(t, err)
		defer files.Close()
		content := func(name string) []byte {
			data, err := fs.ReadFile(files, name)
			testenv.Must(t, err)
			return data
		}
		expect := func(t *testing.T, p place) {
			var want, got any
			testenv.Must(t, json.Unmarshal(content(contentsFile), &want))
			s := p.open(t)
			testenv.Must(t, json.Unmarshal(describe(t, s), &got))
			expectWithin(t, "", want, got)
			expectDrainsOutliveSwappedNames(t, s)
		}

		t.Run(filepath.Base(path)+" bbolt", func(t *testing.T) {
			dir := t.TempDir()
			testenv.Must(t, os.CopyFS(dir, files))
			expect(t, place{dir: filepath.Join(dir, boltFolder)})
		})
		t.Run(filepath.Base(path)+" backup", func(t *testing.T) {
			target := place{dir: t.TempDir()}
			testenv.Must(t, target.restore(t.Context(), read(content(backupFile))))
			expect(t, target)
		})
		t.Run(filepath.Base(path)+" etcd", func(t *testing.T) {
			cluster := etcdtest.Start(t, etcdtest.Options{})
			url := cluster.NewURL()
			var keys map[string][]byte
			testenv.Must(t, json.Unmarshal(content(etcdFile), &keys))
			for key, value := range keys {
				_, err := cluster.Client.Put(t.Context(), etcdtest.Prefix(url)+key, string(value))
				testenv.Must(t, err)
			}
			expect(t, place{url: url})
		})
	}
}

// expectDrainsOutliveSwappedNames reboots n2, whose first card is drained in every fixture.
func expectDrainsOutliveSwappedNames(t *testing.T, s *store.Store) {
	reg := registry.Registry{Store: s}
	before, err := reg.Node(t.Context(), "n2")
	testenv.Must(t, err)
	swapped := before.Topology.WithOwnCards()
	for _, port := range swapped.Ports() {
		port.Device = fmt.Sprint("mlx4_", 1-port.CardIndex)
	}
	after, err := reg.Register(t.Context(), "n2", &topology.Machine{Node: swapped}, time.Time{})
	testenv.Must(t, err)
	for _, port := range after.Topology.Ports() {
		if (port.Drain != nil) != (port.CardIndex == 0) {
			t.Errorf("%s at %s has the drain %v", port.Name(), port.PCI, port.Drain)
		}
	}
}

// describe reads a store as a server does, and spells it in the API's field names, which never change.
func describe(t *testing.T, s *store.Store) []byte {
	all := map[string]json.RawMessage{}
	add := func(name string, m proto.Message) {
		text, err := protojson.Marshal(m)
		testenv.Must(t, err)
		all[name] = text
	}
	f, ctx := registry.Registry{Store: s}, t.Context()
	records, err := s.AllRecords(ctx)
	testenv.Must(t, err)
	for _, record := range records {
		node, err := f.Node(ctx, record.Name)
		testenv.Must(t, err)
		add("node "+node.Name, wire.EncodeNode(node))
		add("topology "+node.Name, wire.EncodeTopology(node.Topology))
		// Clients judge what a server sends by today's rules.
		testenv.Must(t, node.Topology.Validate())
	}
	for entry, err := range read(write(t, s)) {
		if testenv.Must(t, err); entry.Section != store.PlanHeaders {
			continue
		}
		var header storev1.Header
		testenv.Must(t, proto.Unmarshal(entry.Value, &header))
		plan, err := f.StoredPlan(ctx, entry.Key)
		testenv.Must(t, err)
		add(fmt.Sprintf("plan %s of %s", entry.Key, header.GetOwner()), wire.EncodePlan(plan))
		_, err = wire.DecodePlan(wire.EncodePlan(plan))
		testenv.Must(t, err)
	}
	held, err := s.HeldLeases(ctx, "")
	testenv.Must(t, err)
	for _, lease := range held {
		add(fmt.Sprintf("held lease %d on %s", lease.Job, lease.Host), wire.EncodeLease(lease))
		whole, err := s.JobLeases(ctx, lease.Job, "")
		testenv.Must(t, err)
		for _, lease := range whole {
			add(fmt.Sprintf("lease %d on %s", lease.Job, lease.Host), wire.EncodeLease(lease))
		}
	}
	text, err := json.MarshalIndent(all, "", " ")
	testenv.Must(t, err)
	return text
}

// expectWithin compares JSON values, and allows for fields that later releases added.
func expectWithin(t *testing.T, path string, want, got any) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			expectWithin(t, path+"/"+name, value, fields[name])
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			t.Fatalf("%s has %d items, but had %d", path, len(items), len(want))
		}
		for i := range want {
			expectWithin(t, fmt.Sprint(path, "/", i), want[i], items[i])
		}
	default:
		if got != want {
			t.Errorf("%s is %.100v, but was %.100v", path, got, want)
		}
	}
}

func writeFixture(t *testing.T, path string) {
	dir, cluster := t.TempDir(), etcdtest.Start(t, etcdtest.Options{})
	save := func(name string, data []byte) { testenv.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600)) }
	s := populate(t, place{dir: filepath.Join(dir, boltFolder)}.open(t))
	file := write(t, s)
	save(backupFile, file)
	save(contentsFile, describe(t, s))
	testenv.Must(t, s.Close())

	url := cluster.NewURL()
	testenv.Must(t, place{url: url}.restore(t.Context(), read(file)))
	response, err := cluster.Client.Get(t.Context(), etcdtest.Prefix(url), etcd.WithPrefix())
	testenv.Must(t, err)
	keys := map[string][]byte{}
	for _, kv := range response.Kvs {
		keys[strings.TrimPrefix(string(kv.Key), etcdtest.Prefix(url))] = kv.Value
	}
	text, err := json.MarshalIndent(keys, "", " ")
	testenv.Must(t, err)
	save(etcdFile, text)

	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	testenv.Must(t, archive.AddFS(os.DirFS(dir)))
	testenv.Must(t, archive.Close())
	if _, err := os.Stat(path); err == nil {
		t.Fatalf("%s exists, and must stay as its release wrote it; choose another name", path)
	}
	testenv.Must(t, os.WriteFile(path, zipped.Bytes(), 0o644))
}
