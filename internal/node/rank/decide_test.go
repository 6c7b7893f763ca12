package rank

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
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

func oneSocket(cards int) *topology.Node {
	node := machines.New(1, 1, 7)
	for range cards {
		machines.AddCard(node, 0, 1, 100)
	}
	return node
}

// request is that of exec in a job of two like hosts, under a launcher that tells no bindings.
func request(node *topology.Node, dir string, bindings []cpuset.Set, local int) Request {
	return Request{
		Identity: Identity{Rank: local, Size: 2 * len(bindings), Local: local, LocalSize: len(bindings), Job: "job"},
		Host:     "n1", Node: node, CPUs: bindings[local], Configured: environment(""), LedgerDir: dir,
	}
}

func decide(t failer, r Request) Decision {
	t.Helper()
	d, err := Decide(context.Background(), r)
	if err != nil {
		t.Fatalf("rank %d: %v", r.Local, err)
	}
	return d
}

func seatOf(d Decision) *placement.Seat { return &d.Plan.Layouts[0].Seats[d.Seat] }
func homeOf(d Decision) string          { return d.Plan.Layouts[0].HomeName(seatOf(d)) }

func valueOf(d Decision, name string) string {
	if at := slices.IndexFunc(d.Variables, func(v launch.Variable) bool { return v.Name == name }); at >= 0 {
		return d.Variables[at].Value
	}
	return ""
}

func inOrder(n int) []int { return cpuset.Range(0, n-1).Slice() }

func drawNode(rt *rapid.T) *topology.Node {
	node := machines.New(rapid.SampledFrom([]int{1, 2, 4}).Draw(rt, "sockets"), rapid.IntRange(1, 2).Draw(rt, "NUMA nodes per socket"), 4)
	ports := rapid.IntRange(1, 2).Draw(rt, "ports per card")
	for _, numa := range rapid.SliceOfN(rapid.IntRange(0, len(node.NUMA)-1), 1, 8).Draw(rt, "the cards' NUMA nodes") {
		machines.AddCard(node, numa, ports, 100)
	}
	return node
}

func TestUnknownBindingsKeepUpWithUCXInAnyOrder(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		node, dir := drawNode(rt), t.TempDir()
		cores := rapid.Permutation(inOrder(len(node.Cores))).Draw(rt, "cores")
		bindings := onCores(cores[:rapid.IntRange(2, len(cores)).Draw(rt, "ranks")]...)
		got, byUCX := make([][]int, len(bindings)), make([][]int, len(bindings))
		for _, local := range rapid.Permutation(inOrder(len(bindings))).Draw(rt, "order") {
			got[local] = seatOf(decide(rt, request(node, dir, bindings, local))).Ports
			byUCX[local] = placement.DefaultUCXPorts(node, bindings[local], inOrder(len(node.Ports())))
		}
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			rt.Fatalf("the ranks left %v", left)
		}
		for _, factor := range []float64{1, 0.7, 0.5} {
			plan, err := placement.SolveHost(t.Context(), placement.HostPart{Host: "n1", Node: node, Bindings: bindings}, placement.Options{RemoteFactor: factor})
			if err != nil {
				rt.Fatal(err)
			}
			if share := plan.Predict(&plan.Layouts[0], got).Relative / plan.Predict(&plan.Layouts[0], byUCX).Relative; share < 0.95-1e-9 {
				rt.Fatalf("at a remote factor of %v, %v gets %.2f of UCX's %v", factor, got, share, byUCX)
			}
		}
	})
}

func TestRanksOfUnknownBindingStayOnTheirSockets(t *testing.T) {
	node := registrytest.Machine(t, "eight-rail-gpu.xml").Node
	bindings := []cpuset.Set{node.Cores[0], node.Cores[len(node.Cores)/2]}
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		dir := t.TempDir()
		for _, local := range order {
			got := seatOf(decide(t, request(node, dir, bindings, local))).Ports
			if want := inOrder(8)[4*local:][:4]; !slices.Equal(slices.Sorted(slices.Values(got)), want) {
				t.Errorf("in the order %v, rank %d got %v, want %v", order, local, got, want)
			}
		}
	}
}

func TestWhenBindingsAreKnown(t *testing.T) {
	bySocket, core := mapping.MapBy{Object: mapping.Socket}, mapping.BindTo{Object: mapping.Core}
	for name, c := range map[string]struct {
		id   Identity
		cpus cpuset.Set
		want string
	}{
		"a lone rank":         {Identity{LocalSize: 1}, cpuset.Of(3), "[3] 0"},
		"unbound":             {Identity{Local: 1, LocalSize: 2}, cpuset.Range(0, 15), "[0-15 0-15] 1"},
		"unbound in a part":   {Identity{LocalSize: 2, Unbound: true}, cpuset.Of(7, 8), "[7-8 7-8] 0"},
		"listed":              {Identity{Local: 1, LocalSize: 2, Bindings: onCores(9, 4)}, cpuset.Of(4), "[9 4] 1"},
		"listed, but moved":   {Identity{Local: 1, LocalSize: 2, Bindings: onCores(9, 4)}, cpuset.Of(5), "[] 0"},
		"named":               {Identity{Local: 1, LocalSize: 3, MapBy: bySocket, BindTo: core}, cpuset.Of(8), "[0 8 1] 1"},
		"named, renumbered":   {Identity{Local: 1, LocalSize: 3, MapBy: bySocket, BindTo: core}, cpuset.Of(1), "[0 8 1] 2"},
		"named, but moved":    {Identity{Local: 1, LocalSize: 3, MapBy: bySocket, BindTo: core}, cpuset.Of(5), "[] 0"},
		"a rank on each core": {Identity{Local: 1, LocalSize: 16}, cpuset.Of(8), fmt.Sprint(inOrder(16), " 8")},
		"only a likely guess": {Identity{Local: 1, LocalSize: 2}, cpuset.Of(1), "[] 0"},
	} {
		r := Request{Identity: c.id, Host: "n1", Node: twoSockets(), CPUs: c.cpus}
		if bindings, mine := r.knownBindings(t.Context()); fmt.Sprint(bindings, " ", mine) != c.want {
			t.Errorf("%s: got %v and %d, want %s", name, bindings, mine, c.want)
		}
	}
}

func TestRanksThatStartAtOnceHaveEvenHomes(t *testing.T) {
	node, dir := oneSocket(4), t.TempDir()
	var bindings []cpuset.Set
	for i := range 64 {
		bindings = append(bindings, cpuset.Of(i*i%7))
	}
	decisions, errs := make([]Decision, len(bindings)), make([]error, len(bindings))
	var ranks sync.WaitGroup
	for local := range bindings {
		ranks.Go(func() { decisions[local], errs[local] = Decide(t.Context(), request(node, dir, bindings, local)) })
	}
	if ranks.Wait(); errors.Join(errs...) != nil {
		t.Fatal(errors.Join(errs...))
	}
	homes := map[string]int{}
	for _, d := range decisions {
		homes[homeOf(d)]++
	}
	if diff := cmp.Diff([]int{16, 16, 16, 16}, slices.Collect(maps.Values(homes))); diff != "" {
		t.Error(diff)
	}
}

func TestRanksOfUnknownBindingTakeGPUsOfTheirOwn(t *testing.T) {
	node, dir := registrytest.Machine(t, "eight-rail-gpu.xml").Node, t.TempDir()
	var gpus []string
	for local := range 4 {
		r := request(node, dir, node.Cores[:4], local)
		r.Options.GPUsPerRank = 1
		gpus = append(gpus, valueOf(decide(t, r), "CUDA_VISIBLE_DEVICES"))
	}
	if slices.Sort(gpus); strings.Join(gpus, " ") != "0 1 2 3" {
		t.Errorf("got %q, want the four of their socket", gpus)
	}
}

// Another host may have lost either plane, whatever this one is asked for.
func TestNoRankGivesUpAPlane(t *testing.T) {
	node := twoSockets()
	for i := range node.Cards {
		node.Cards[i].Ports[0].Fabric.SubnetPrefix = fmt.Sprintf("fe80:0000:0000:000%d", i+1)
	}
	for ports := range 3 {
		r := request(node, t.TempDir(), onCores(0, 8), 0)
		r.Options.PortsPerRank, r.Settings.Library.Family = ports, launch.MPICH
		if d := decide(t, r); valueOf(d, "UCX_NET_DEVICES") != "mlx5_0:1,mlx5_1:1" || valueOf(d, "FI_VERBS_DEVICE_NAME") != "" {
			t.Errorf("with %d ports per rank it got %v", ports, d.Variables)
		}
	}
}

func TestPlanesThatShareAPrefixAreLeftToTheLibrary(t *testing.T) {
	node := oneSocket(4)
	for i := range node.Cards {
		node.Cards[i].Ports[0].Fabric.ManagerLID = uint32(1 + i%2)
	}
	if d := decide(t, request(node, t.TempDir(), onCores(0, 1), 0)); len(d.Variables) > 0 {
		t.Errorf("the rank got %v", d.Variables)
	}
}

func TestUCXKeepsTCPIfItNeedsIt(t *testing.T) {
	r := request(twoSockets(), t.TempDir(), onCores(0, 8), 0)
	r.Configured = environment("UCX_TLS=tcp,sm,self")
	if d := decide(t, r); valueOf(d, "UCX_NET_DEVICES") != "" || valueOf(d, "OMPI_MCA_btl_openib_if_include") == "" {
		t.Errorf("got %v", d.Variables)
	}
}

func TestAFailedChoiceStillKeepsOffADrainedPort(t *testing.T) {
	r := request(twoSockets(), t.TempDir(), onCores(0, 8), 0)
	r.Node.Cards[0].Ports[0].Drain, r.Options.Exclude = &topology.Drain{}, []string{"mistyped"}
	if d, err := Decide(t.Context(), r); err == nil || d.Outcome != Failed || valueOf(d, "UCX_NET_DEVICES") != "mlx5_1:1" {
		t.Errorf("got %+v, %v", d, err)
	}
}

const tookFirstPort = `{"Local":1,"Load":{"mlx5_0:1":1}}` + "\n"

func TestATaskChoosesWhateverIsWrongWithTheLedger(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, path string) error{
		"garbled": func(_ *testing.T, path string) error {
			return os.WriteFile(path, []byte(`x`+"\n"+`{"Local":1,"Load":{"mlx5_0:1":-9,"other":1e300}}`+"\n"+`{"Local":1,"Lo`), 0o600)
		},
		"a folder": func(_ *testing.T, path string) error { return os.Mkdir(path, 0o700) },
		"a link":   func(_ *testing.T, path string) error { return os.Symlink(path+".target", path) },
		"not private": func(_ *testing.T, path string) error {
			return errors.Join(os.WriteFile(path, []byte(tookFirstPort), 0o600), os.Chmod(path, 0o644))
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
			if got := homeOf(decide(t, request(oneSocket(2), dir, onCores(0, 1), 0))); got != "mlx5_0:1" {
				t.Errorf("its home is %s, want the first port", got)
			}
			if _, err := os.Stat(ledgerPath(dir, "n1 job") + ".target"); err == nil {
				t.Error("the link was followed")
			}
		})
	}
}

func writeAbandoned(path string) error {
	if err := os.WriteFile(path, []byte(tookFirstPort), 0o600); err != nil {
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
		decide(t, request(twoSockets(), dir, onCores(0, 1), local))
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
