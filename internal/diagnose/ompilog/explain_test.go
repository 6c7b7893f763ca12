package ompilog

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// fourSockets has 12 cores a socket, and a dual-port card on each of the given NUMA nodes.
func fourSockets(cards ...int) *topology.Node {
	node := machines.New(4, 1, 12)
	for _, numa := range cards {
		machines.AddCard(node, numa, 2, machines.Gen3x8)
	}
	return node
}

func bySocket(ranks int) placement.Job {
	return placement.Job{Mapping: mapping.Spec{Ranks: ranks, MapBy: mapping.MapBy{Object: mapping.Socket}, BindTo: mapping.BindTo{Object: mapping.Core}}}
}

func explainText(t *testing.T, text string, job placement.Job, node *topology.Node) (*Explanation, error) {
	log, err := Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	if len(job.Hosts) == 0 && !log.NamesHosts() {
		job.Hosts = []mapping.Host{{Name: "here"}}
	}
	return Explain(t.Context(), log, job, func(string) (*topology.Node, error) { return node, nil })
}

// outcomes has a line like "n1 12 wrong failed-lookup" for each rank.
func outcomes(e *Explanation) []string {
	var lines []string
	for _, r := range e.Ranks {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(r.Host, " ", r.CPUs, " ", r.Verdict, " ", r.Cause)))
	}
	return lines
}

func bound(rank, core int) string {
	return fmt.Sprintf("[n1:99] MCW rank %d bound to socket %d[core %d[hwt 0]]\n", rank, core/12, core)
}

// openib writes what the BTL prints for a rank with those distances. Only newer releases print the distances.
func openib(host string, rank int, withDistances bool, distances ...float64) string {
	var text strings.Builder
	label := fmt.Sprintf("[%s:%d]", host, 100+rank)
	nearest, firstFar := slices.Min(distances), -1
	for d, distance := range distances {
		if withDistances {
			fmt.Fprintf(&text, "%s Checking distance from this process to device=mlx5_%d\n%[1]s Process is bound: distance to device is %[3]f\n", label, d, distance)
		}
		if distance > nearest && (firstFar < 0 || distance < distances[firstFar]) {
			firstFar = d
		}
	}
	if firstFar >= 0 {
		fmt.Fprintf(&text, "%s [rank=%d] openib: skipping device mlx5_%d; it is too far away\n", label, rank, firstFar)
	}
	for d, distance := range distances {
		if distance == nearest {
			fmt.Fprintf(&text, "%s [rank=%d] openib: using port mlx5_%d:1\n", label, rank, d)
		}
	}
	return text.String()
}

func failedLookupLog(withDistances bool) string {
	return openib("n1", 0, withDistances, 0, 2.1) + openib("n1", 1, withDistances, 0, 1) +
		openib("n1", 2, withDistances, 0, 2.1) + openib("n1", 3, withDistances, 0, 2.1)
}

func TestVerdicts(t *testing.T) {
	sample, err := os.ReadFile("testdata/too-far.log")
	if err != nil {
		t.Fatal(err)
	}
	firstCardDown := fourSockets(0, 1)
	firstCardDown.Cards[0].Ports[0].State, firstCardDown.Cards[0].Ports[1].State = topology.Down, topology.Down
	renamed := bySocket(0)
	renamed.Hosts = []mapping.Host{{Name: "other"}}
	for _, c := range []struct {
		name, log string
		job       placement.Job
		node      *topology.Node
		from      Source
		want      []string
	}{
		{
			name: "a failed lookup", log: failedLookupLog(true), job: bySocket(0), from: FromFlags,
			want: []string{"n1 0 right failed-lookup", "n1 12 wrong failed-lookup", "n1 24 wrong failed-lookup", "n1 36 wrong failed-lookup"},
		},
		{
			name: "a failed lookup in 1.10, which prints no distances", log: failedLookupLog(false), job: bySocket(4), from: FromFlags,
			want: []string{"n1 0 right", "n1 12 wrong failed-lookup", "n1 24 wrong failed-lookup", "n1 36 wrong failed-lookup"},
		},
		{
			name: "a card that the topology cannot place either", log: failedLookupLog(true), job: bySocket(4), node: fourSockets(machines.Unknown, 1), from: FromFlags,
			want: []string{"n1 0 unknown failed-lookup", "n1 12 wrong failed-lookup", "n1 24 unknown failed-lookup", "n1 36 unknown failed-lookup"},
		},
		{
			name: "4.1 with hwloc 1, two of whose ranks never give their number", log: strings.ReplaceAll(string(sample), "mlx4", "mlx5"), job: renamed, from: FromFlags,
			want: []string{"other 0 right", "other 12 right", "other 24 right", "other 36 right"},
		},
		{
			name: "hwloc 2", log: bound(0, 0) + bound(1, 24) + openib("n1", 0, true, 0, 0) + openib("n1", 1, true, 0, 0), from: FromLog,
			want: []string{"n1 0 wrong no-distances", "n1 24 right"},
		},
		{
			name: "the log's binding wins over the flags'", log: bound(1, 5) + openib("n1", 1, true, 1, 2.1), job: bySocket(2), from: FromBoth,
			want: []string{"n1 0 unknown not-logged", "n1 5 right"},
		},
		{
			name: "flags that were not the job's", log: openib("n1", 0, true, 2.1, 1), job: bySocket(1), from: FromFlags,
			want: []string{"n1 0 unknown other-distances"},
		},
		{
			name: "distances that do not fit the logged binding", log: bound(0, 0) + openib("n1", 0, true, 2.1, 1), from: FromLog,
			want: []string{"n1 0 wrong other-distances"},
		},
		{
			name: "unbound", log: "[n1:7] Process is not bound: distance to device is 0.000000\n[n1:7] [rank=0] openib: using port mlx5_0:1\n", from: FromLog,
			want: []string{"n1 0-47 right unbound"},
		},
		{
			name: "a far port by if_include", log: bound(0, 0) + "[n1:7] [rank=0] openib: using port mlx5_1:1\n", from: FromLog,
			want: []string{"n1 0 wrong not-opened"},
		},
		{
			name: "a far port because the near ones are down", log: bound(0, 0) + "[n1:7] [rank=0] openib: using port mlx5_1:1\n", node: firstCardDown, from: FromLog,
			want: []string{"n1 0 right"},
		},
		{
			name: "lines pasted without their labels", log: "[rank=1] openib: skipping device mlx5_1; it is too far away", job: bySocket(2), from: FromFlags,
			want: []string{"here 0 unknown not-logged", "here 12 wrong failed-lookup"},
		},
		{
			name: "a broken distance is not 0", log: strings.Replace(openib("n1", 0, true, 1, 2.1), "1.000000", "hello", 1), job: bySocket(1), from: FromFlags,
			want: []string{"n1 0 right"},
		},
		{
			name: "two hosts", job: bySocket(0), from: FromFlags,
			log:  openib("b.example", 2, true, 1, 2.1) + openib("b.example", 3, true, 0, 1) + openib("c", 0, true, 1, 2.1) + openib("c", 1, true, 2.1, 1),
			want: []string{"c 0 right", "c 12 right", "b.example 0 right", "b.example 12 wrong failed-lookup"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.node == nil {
				c.node = fourSockets(0, 1)
			}
			e, err := explainText(t, c.log, c.job, c.node)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, outcomes(e)); diff != "" || e.BindingsFrom != c.from {
				t.Errorf("bindings from %s, want %s\n%s", e.BindingsFrom, c.from, diff)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	using := openib("n1", 0, false, 1, 2.1)
	for _, c := range []struct {
		name, log string
		job       placement.Job
		kind      fault.Kind
		says      string
	}{
		{name: "empty", kind: fault.BadInput, says: "--mca btl_base_verbose 5 --report-bindings"},
		{name: "only bindings", log: bound(0, 0), kind: fault.BadInput, says: "btl_base_verbose"},
		{name: "two runs", log: using + strings.ReplaceAll(using, ":100]", ":200]"), kind: fault.BadInput, says: "line 3: rank 0 starts again"},
		{name: "two bindings", log: bound(0, 0) + bound(0, 1), kind: fault.BadInput, says: "line 2"},
		{name: "another machine's device", log: strings.ReplaceAll(using, "mlx5_0", "qib0"), kind: fault.BadInput, says: "qib0, which n1 lacks"},
		{name: "another machine's cores", log: using + bound(0, 48), kind: fault.BadInput, says: "--topology"},
		{name: "too small a job", log: failedLookupLog(false), job: bySocket(2), kind: fault.Invalid, says: "at least 4 ranks"},
		{name: "too large a rank", log: openib("n1", 2_000_000_000, false, 1), kind: fault.TooLarge},
		{name: "too many distances", log: strings.Repeat("Proc is bound: distance=1\n", maxPerProcess+1), kind: fault.TooLarge, says: "limit"},
		{
			name: "ranks dealt over hosts by node", job: bySocket(0), kind: fault.Invalid, says: "rank 1 on n2",
			log: using + openib("n2", 1, false, 1) + openib("n1", 2, false, 1) + openib("n2", 3, false, 1),
		},
	} {
		if _, err := explainText(t, c.log, c.job, fourSockets(0, 1)); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %s with %q", c.name, err, c.kind, c.says)
		}
	}
}

// A rank is right exactly when the devices that Open MPI found nearest are the truly nearest.
func TestVerdictAgreesWithTheSetsOfNearestDevices(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		cards := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 4).Draw(rt, "cards")
		core, node := rapid.IntRange(0, 47).Draw(rt, "core"), fourSockets(cards...)
		var truth, seen []float64
		for _, numa := range cards {
			truth = append(truth, float64(node.Between(core/12, numa))/10)
			seen = append(seen, rapid.SampledFrom([]float64{truth[len(truth)-1], 0}).Draw(rt, "seen"))
		}
		want := Right
		for d := range cards {
			if (truth[d] == slices.Min(truth)) != (seen[d] == slices.Min(seen)) {
				want = Wrong
			}
		}
		e, err := explainText(t, bound(0, core)+openib("n1", 0, rapid.Bool().Draw(rt, "distances"), seen...), placement.Job{}, node)
		if err != nil || e.Ranks[0].Verdict != want || want == Wrong && e.Ranks[0].Cause == "" {
			rt.Fatalf("got %+v, %v; want %s", e, err, want)
		}
	})
}

// The log is from Open MPI 4.1.4 with hwloc 2.9, on an emulated machine with soft-RoCE devices.
func TestTaggedLogOfARealRun(t *testing.T) {
	sample, err := os.ReadFile("testdata/hwloc2-tagged.log")
	if err != nil {
		t.Fatal(err)
	}
	node := machines.New(4, 1, 1)
	machines.AddCard(node, 0, 1, machines.Gen3x8)
	machines.AddCard(node, 1, 1, machines.Gen3x8)
	e, err := explainText(t, strings.ReplaceAll(string(sample), "mlx4", "mlx5"), placement.Job{}, node)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"node0 0 wrong no-distances", "node0 1 wrong no-distances"}, outcomes(e)); diff != "" || e.BindingsFrom != FromLog {
		t.Errorf("bindings from %s\n%s", e.BindingsFrom, diff)
	}
}

func TestWhatIsPrinted(t *testing.T) {
	const choice = "[n1:%d] [rank=%[1]d] openib: using port mlx5_0:1\n[n1:%[1]d] [rank=%[1]d] openib: skipping device mlx5_1; it is too far away\n"
	choices := fmt.Sprintf(choice, 0) + fmt.Sprintf(choice, 1)
	for log, want := range map[string]string{
		choices:                              "Ranks 0-1 (n1): unknown\nEach used mlx5_0 and skipped mlx5_1.\n",
		choices + bound(0, 0) + bound(1, 12): "Rank 1 (n1, CPU 12): wrong\nIt used",
		choices + bound(0, 0) + bound(1, 1):  "\nNo change is needed.",
	} {
		e, err := explainText(t, log, placement.Job{}, fourSockets(0, 1))
		testenv.Must(t, err)
		e.Command = "mpirun"
		var out strings.Builder
		testenv.Must(t, e.Print(report.NewPage(&out)))
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in:\n%s", want, &out)
		}
	}
}
