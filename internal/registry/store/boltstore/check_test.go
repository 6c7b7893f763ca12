package boltstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func edit(change func(*bolt.Tx) error) func(*testing.T, string) {
	return func(t *testing.T, path string) {
		db, err := bolt.Open(path, 0, nil)
		testenv.Must(t, err)
		testenv.Must(t, errors.Join(db.Update(change), db.Close()))
	}
}

func rewrite(change func([]byte) []byte) func(*testing.T, string) {
	return func(t *testing.T, path string) { testenv.Must(t, os.WriteFile(path, change(read(t, path)), 0)) }
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return data
}

// A page of bbolt has its type and the number of its entries at these offsets.
const flagsAt, countAt = 8, 10

// A file of few hosts has them within the page that lists the buckets. One of many has a branch page.
const fewHosts, manyHosts = 3, 150

func nodesFile(t testing.TB, hosts int) []byte {
	dir, node := t.TempDir(), registrytest.Machine(t, registrytest.DualRail).Node
	s := open(t, t.TempDir())
	for i := range hosts {
		testenv.Must(t, register(t, s, fmt.Sprint("n", i), registrytest.Record(fmt.Sprint("n", i), node)))
	}
	// One commit for all leaves no pages of earlier ones in the file.
	var entries []store.Entry
	testenv.Must(t, s.Export(t.Context(), func(more ...store.Entry) error { entries = append(entries, more...); return nil }))
	copied := open(t, dir)
	testenv.Must(t, errors.Join(copied.nodes().write(entries), copied.Close()))
	return read(t, filepath.Join(dir, "nodes.db"))
}

// flipBits expects damage to be refused or harmless, but never a crash, a hang or a lost node.
func flipBits(t *testing.T, whole []byte, hosts, offset int, bits byte) {
	damaged, d := bytes.Clone(whole), newDirectory(t.TempDir())
	damaged[offset] ^= bits
	file := d.fileOf(store.Hosts)
	testenv.Must(t, os.WriteFile(file.path, damaged, 0o600))
	err := file.verify()
	if all, _ := store.New(d, store.Retention{}).AllRecords(t.Context()); !errors.Is(err, fault.BadInput) && (err != nil || len(all) != hosts) {
		t.Errorf("byte %d: got %v and %d hosts", offset, err, len(all))
	}
}

func TestFlippedBitsInTheStructure(t *testing.T) {
	whole := nodesFile(t, manyHosts)
	for page := 2 * os.Getpagesize(); page < len(whole); page += os.Getpagesize() {
		if whole[page] == 0 {
			continue // never written
		}
		for offset := page + 8; offset < page+48; offset++ {
			flipBits(t, whole, manyHosts, offset, 0x40)
		}
		for bit := range 6 {
			flipBits(t, whole, manyHosts, page+countAt, 1<<bit)
		}
	}
}

func TestASmallBucketThatLostCountIsRefused(t *testing.T) {
	whole := nodesFile(t, fewHosts)
	page := bytes.LastIndex(whole, []byte("n0")) / os.Getpagesize() * os.Getpagesize()
	for offset := page; offset < page+os.Getpagesize(); offset++ {
		if whole[offset] == fewHosts {
			flipBits(t, whole, fewHosts, offset, 1)
			flipBits(t, whole, fewHosts, offset, fewHosts)
		}
	}
}

func TestASoundFileIsNeverTakenForDamaged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	file := &file{path: filepath.Join(t.TempDir(), "db"), sections: []store.Section{store.Leases, store.Plans}, index: store.NewIndex()}
	for round := range 40 {
		// By turns the buckets grow, and are emptied whole or in part.
		keys, size := []int{3, 40, 600}[random.IntN(3)], []int{1, 200, 9000}[random.IntN(3)]
		keeping := []float64{1, 0.5, 0, 0.02}[round%4]
		testenv.Must(t, file.open())
		entries := make([]store.Entry, 400)
		for i := range entries {
			entries[i] = store.Entry{
				Section: file.sections[i%2], Key: fmt.Sprint(i / 2), Value: make([]byte, random.IntN(size)),
				Deleted: i/2 >= keys || random.Float64() >= keeping,
			}
		}
		testenv.Must(t, file.write(entries))
		testenv.Must(t, errors.Join(file.db.Close(), file.verify()))
	}
}

func FuzzDamagedFile(f *testing.F) {
	few, many := nodesFile(f, fewHosts), nodesFile(f, manyHosts)
	f.Add(false, uint8(7), uint16(countAt), byte(10))
	f.Add(true, uint8(2), uint16(28), byte(0x4c)) // a small bucket's length
	f.Fuzz(func(t *testing.T, small bool, page uint8, offset uint16, bits byte) {
		whole, hosts := many, manyHosts
		if small {
			whole, hosts = few, fewHosts
		}
		flipBits(t, whole, hosts, (int(page)*os.Getpagesize()+int(offset))%len(whole), bits)
	})
}

func TestBadFilesAreRefusedByNameAndLeftAlone(t *testing.T) {
	metaEnd := 2 * os.Getpagesize()
	for name, c := range map[string]struct {
		damage func(*testing.T, string)
		want   string
	}{
		"newer":     {edit(func(tx *bolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte("99")) }), "has format 99"},
		"foreign":   {edit(func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte(metaBucket)) }), "is damaged"},
		"empty":     {rewrite(func([]byte) []byte { return nil }), "is damaged"},
		"text":      {rewrite(func([]byte) []byte { return []byte("hello\n") }), "is damaged"},
		"cut short": {rewrite(func(data []byte) []byte { return data[:metaEnd+100] }), "is damaged"},
		"zeroed":    {rewrite(func(data []byte) []byte { clear(data[metaEnd:]); return data }), "is damaged"},
		"header 0":  {rewrite(func(data []byte) []byte { data[40] ^= 1; return data }), "is damaged"},
		"header 1":  {rewrite(func(data []byte) []byte { data[os.Getpagesize()+40] ^= 1; return data }), "is damaged"},
		"one name":  {rewrite(func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("mlx4_1"), []byte("mlx4_2")) }), "is damaged"},
	} {
		for _, file := range []string{"nodes.db", "plans.db", "leases.db"} {
			t.Run(name+" "+file, func(t *testing.T) {
				dir := t.TempDir()
				s := open(t, dir)
				testenv.Must(t, register(t, s, "n1", registrytest.Record("n1", registrytest.Machine(t, registrytest.DualRail).Node)))
				testenv.Must(t, s.PutPlan(t.Context(), registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1"))))
				testenv.Must(t, s.PutLeases(t.Context(), []cluster.Lease{{Job: 1, Host: "n1", State: cluster.Ended, Claim: []byte("mlx4_1")}}))
				testenv.Must(t, s.Close())
				c.damage(t, filepath.Join(dir, file))
				contents := func() []byte {
					return slices.Concat(read(t, filepath.Join(dir, "nodes.db")), read(t, filepath.Join(dir, "plans.db")), read(t, filepath.Join(dir, "leases.db")))
				}
				before := contents()

				_, err := Open(dir)
				if !errors.Is(err, fault.BadInput) || !strings.Contains(err.Error(), filepath.Join(dir, file)+" "+c.want) {
					t.Errorf("got %v", err)
				}
				if !bytes.Equal(before, contents()) {
					t.Error("a file was changed")
				}
			})
		}
	}
}

func TestAnIndexThatLeadsBackToItselfIsRefused(t *testing.T) {
	whole, size := nodesFile(t, manyHosts), os.Getpagesize()
	const branch, firstChildAt = 1, 24
	for page := 2; page < len(whole)/size; page++ {
		if at := page * size; whole[at+flagsAt] == branch {
			flipBits(t, whole, manyHosts, at+firstChildAt, whole[at+firstChildAt]^byte(page))
			return
		}
	}
	t.Fatal("the file has no branch page")
}

func TestASmallBucketThatWasZeroedIsRefused(t *testing.T) {
	whole, dir := nodesFile(t, fewHosts), t.TempDir()
	// The bucket's header and its one page follow its name.
	at := bytes.LastIndex(whole[:bytes.LastIndex(whole, []byte("n0"))], []byte(store.Hosts)) + len(store.Hosts)
	clear(whole[at : at+64])
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "nodes.db"), whole, 0o600))
	if _, err := Open(dir); !errors.Is(err, fault.BadInput) {
		t.Errorf("got %v", err)
	}
}
