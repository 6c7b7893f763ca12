package rank

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// twoSockets has a card on each socket of 8 cores.
func twoSockets() *topology.Node {
	node := machines.New(2, 1, 8)
	machines.AddCard(node, 0, 1, 100)
	machines.AddCard(node, 1, 1, 100)
	return node
}

func onCores(cores ...int) []cpuset.Set {
	var bindings []cpuset.Set
	for _, core := range cores {
		bindings = append(bindings, cpuset.Of(core))
	}
	return bindings
}

func request(node *topology.Node, dir string, bindings []cpuset.Set, local int) Request {
	size := len(bindings)
	return Request{
		Identity: Identity{Rank: local, Size: size, Local: local, LocalSize: size, Job: "job"},
		Host:     "n1", Node: node, CPUs: bindings[local], Dir: dir,
	}
}

// arrive lets the tasks choose one after another, and returns their ports by local rank.
func arrive(t *testing.T, f failer, node *topology.Node, bindings []cpuset.Set, order []int, options placement.Options) [][]int {
	f.Helper()
	dir := t.TempDir()
	ports := make([][]int, len(bindings))
	for _, local := range order {
		r := request(node, dir, bindings, local)
		r.Options = options
		choice, err := Choose(t.Context(), r)
		if err != nil {
			f.Fatalf("task %d: %v", local, err)
		}
		ports[local] = choice.Seat.Ports
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		f.Fatalf("the tasks left %v", left)
	}
	return ports
}

func inOrder(n int) []int { return cpuset.Range(0, n-1).Slice() }

func loads(node *topology.Node, ports [][]int) []int {
	counts := make([]int, len(node.Ports()))
	for _, p := range slices.Concat(ports...) {
		counts[p]++
	}
	return counts
}

func TestCommonMappingsGiveTheSamePortsInAnyOrder(t *testing.T) {
	for name, test := range map[string]struct {
		bindings []cpuset.Set
		want     []int
	}{
		"two on one socket":        {onCores(0, 1), []int{0, 1}},
		"a socket's worth by core": {onCores(0, 1, 2, 3, 4, 5, 6, 7), []int{0, 0, 0, 0, 0, 1, 1, 1}},
		"round the sockets":        {onCores(0, 8, 1, 9, 2, 10), []int{0, 1, 0, 1, 0, 1}},
		"a block on each socket":   {onCores(0, 1, 2, 3, 8, 9, 10, 11), []int{0, 0, 0, 0, 1, 1, 1, 1}},
		"unbound":                  {slices.Repeat([]cpuset.Set{cpuset.Range(0, 15)}, 4), []int{0, 1, 0, 1}},
		"bound to sockets":         {slices.Repeat([]cpuset.Set{cpuset.Range(0, 7), cpuset.Range(8, 15)}, 2), []int{0, 1, 0, 1}},
		"four cores each":          {[]cpuset.Set{cpuset.Range(0, 3), cpuset.Range(4, 7), cpuset.Range(8, 11), cpuset.Range(12, 15)}, []int{0, 0, 1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			rapid.Check(t, func(rt *rapid.T) {
				order := rapid.Permutation(inOrder(len(test.bindings))).Draw(rt, "order")
				got := slices.Concat(arrive(t, rt, twoSockets(), test.bindings, order, placement.Options{})...)
				if diff := cmp.Diff(test.want, got); diff != "" {
					rt.Fatal(diff)
				}
			})
		})
	}
}

func TestTasksThatEachFitAnotherMappingStillUseEveryPort(t *testing.T) {
	node := machines.New(2, 1, 1)
	machines.AddCard(node, 0, 2, 100)
	machines.AddCard(node, 1, 2, 100)
	rapid.Check(t, func(rt *rapid.T) {
		order := rapid.Permutation(inOrder(4)).Draw(rt, "order")
		ports := arrive(t, rt, node, onCores(1, 0, 0, 1), order, placement.Options{Policy: placement.Local})
		if diff := cmp.Diff([]int{1, 1, 1, 1}, loads(node, ports)); diff != "" {
			rt.Fatal(diff)
		}
	})
}

func drawNode(rt *rapid.T) *topology.Node {
	sockets := rapid.SampledFrom([]int{2, 4}).Draw(rt, "sockets")
	node := machines.New(sockets, 1, 6)
	perSocket := rapid.IntRange(1, 3).Draw(rt, "cards per socket")
	for socket := range sockets {
		for range perSocket {
			machines.AddCard(node, socket, 1, 100)
		}
	}
	return node
}

func planned(t *testing.T, f failer, node *topology.Node, bindings []cpuset.Set, options placement.Options) [][]int {
	r := request(node, "", bindings, 0)
	r.Bindings, r.Options = bindings, options
	choice, err := Choose(t.Context(), r)
	if err != nil {
		f.Fatalf("%v", err)
	}
	var ports [][]int
	for _, seat := range choice.Layout.Seats {
		ports = append(ports, seat.Ports)
	}
	return ports
}

func TestIrregularBindingsInAnyOrderLoadPortsAsThePlanDoes(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		node := drawNode(rt)
		cores := rapid.Permutation(inOrder(len(node.Cores))).Draw(rt, "cores")
		bindings := onCores(cores[:rapid.IntRange(2, len(cores)).Draw(rt, "tasks")]...)
		order := rapid.Permutation(inOrder(len(bindings))).Draw(rt, "order")
		// Tasks that happen to start like a common mapping take its seats, for the sake of like nodes.
		second := request(node, "", bindings, order[1])
		second.allowed = node.Allowed
		firstTwo := []claim{{local: order[0], cpus: bindings[order[0]]}, {local: order[1], cpus: bindings[order[1]]}}
		if _, basis := second.guess(t.Context(), firstTwo); basis != noPattern {
			return
		}
		options := placement.Options{Policy: placement.Local, PortsPerRank: 1}
		got, want := loads(node, arrive(t, rt, node, bindings, order, options)), loads(node, planned(t, rt, node, bindings, options))
		if slices.Max(got) != slices.Max(want) {
			rt.Fatalf("loads %v, planned %v", got, want)
		}
	})
}

func TestMappingsLoadPortsAsThePlanDoes(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		node := drawNode(rt)
		tasks := rapid.IntRange(2, len(node.Cores)).Draw(rt, "tasks")
		by := rapid.SampledFrom([]mapping.MapBy{
			{Object: mapping.Core}, {Object: mapping.Socket},
			{Object: mapping.Socket, PerObject: (tasks + len(node.Sockets) - 1) / len(node.Sockets)},
		}).Draw(rt, "mapping")
		to := rapid.SampledFrom([]mapping.Object{mapping.Core, mapping.None}).Draw(rt, "binding")
		bindings := Request{Identity: Identity{LocalSize: tasks}, Host: "n1", Node: node}.mapped(t.Context(), by, to, 0)
		order := rapid.Permutation(inOrder(tasks)).Draw(rt, "order")
		options := placement.Options{PortsPerRank: 1}
		got, want := loads(node, arrive(t, rt, node, bindings, order, options)), loads(node, planned(t, rt, node, bindings, options))
		if slices.Max(got) > slices.Max(want) {
			rt.Fatalf("loads %v, planned %v", got, want)
		}
	})
}

func TestManyTasksAtOnce(t *testing.T) {
	node, dir := machines.New(1, 1, 7), t.TempDir()
	for range 4 {
		machines.AddCard(node, 0, 1, 100)
	}
	var bindings []cpuset.Set
	for i := range 64 {
		bindings = append(bindings, cpuset.Of(i*i%7))
	}
	ports := make([][]int, len(bindings))
	var tasks sync.WaitGroup
	for local := range bindings {
		tasks.Go(func() {
			choice, err := Choose(t.Context(), request(node, dir, bindings, local))
			if err != nil {
				t.Error(err)
				return
			}
			ports[local] = choice.Seat.Ports
		})
	}
	tasks.Wait()
	if diff := cmp.Diff([]int{16, 16, 16, 16}, loads(node, ports)); diff != "" {
		t.Error(diff)
	}
}

func TestATaskChoosesWhateverIsWrongWithTheLedger(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, path string) error{
		"garbled": func(_ *testing.T, path string) error {
			return os.WriteFile(path, []byte("x\n9 0 0\n1 999 0\n1 8"), 0o600)
		},
		"a folder": func(_ *testing.T, path string) error { return os.Mkdir(path, 0o700) },
		"a link":   func(_ *testing.T, path string) error { return os.Symlink(path+".target", path) },
		"not private": func(_ *testing.T, path string) error {
			return errors.Join(os.WriteFile(path, []byte("1 1 0\n"), 0o600), os.Chmod(path, 0o644))
		},
		"of an old job": func(_ *testing.T, path string) error { return writeAbandoned(path) },
		"locked": func(t *testing.T, path string) error {
			held, _ := openLedger(filepath.Dir(path), "n1 job")
			t.Cleanup(held.close)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if err := spoil(t, ledgerPath(dir, "n1 job")); err != nil {
				t.Fatal(err)
			}
			choice, err := Choose(t.Context(), request(twoSockets(), dir, onCores(0, 1), 0))
			if err != nil || !slices.Equal(choice.Seat.Ports, []int{0}) {
				t.Errorf("got %+v, %v; want port 0", choice.Seat, err)
			}
			if _, err := os.Stat(ledgerPath(dir, "n1 job") + ".target"); err == nil {
				t.Error("the link was followed")
			}
		})
	}
}

func writeAbandoned(path string) error {
	if err := os.WriteFile(path, []byte("1 1 0\n"), 0o600); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Now().Add(-2*abandonedAfter))
}

func TestTheNextJobRemovesAnAbandonedLedger(t *testing.T) {
	dir := t.TempDir()
	if err := writeAbandoned(ledgerPath(dir, "crashed")); err != nil {
		t.Fatal(err)
	}
	for local := range 2 {
		if _, err := Choose(t.Context(), request(twoSockets(), dir, onCores(0, 1), local)); err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestATaskOfSeveralHostsGetsAPortOnEachPlane(t *testing.T) {
	node := twoSockets()
	for i := range node.Cards {
		node.Cards[i].Ports[0].Fabric.SubnetPrefix = fmt.Sprintf("fe80:0000:0000:000%d", i+1)
	}
	r := request(node, t.TempDir(), onCores(0, 8), 0)
	r.Size = 4
	choice, err := Choose(t.Context(), r)
	if err != nil || len(choice.Seat.Ports) != 2 {
		t.Errorf("got %+v, %v; want both ports", choice.Seat, err)
	}
}

func FuzzParseClaims(f *testing.F) {
	f.Add("0 0-3 1,2\n1 4 0\n0 5 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, c := range parseClaims(text) {
			if c.local < 0 || c.cpus.IsEmpty() {
				t.Errorf("kept %+v", c)
			}
		}
	})
}
