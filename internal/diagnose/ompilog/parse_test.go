package ompilog

import (
	"context"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func bindingIn(t *testing.T, text string) *binding {
	log, err := Parse([]byte("MCW rank 0 " + text + "\n[rank=0] openib: using port mlx5_0:1"))
	testenv.Must(t, err)
	return log.ranks[0].binding
}

func TestBindingStyles(t *testing.T) {
	// Two sockets of two cores, whose threads Linux numbers apart.
	node := &topology.Node{
		Sockets: []cpuset.Set{cpuset.Of(0, 2, 4, 6), cpuset.Of(1, 3, 5, 7)},
		Cores:   []cpuset.Set{cpuset.Of(0, 4), cpuset.Of(2, 6), cpuset.Of(1, 5), cpuset.Of(3, 7)},
	}
	const doesNotFit = ""
	for text, want := range map[string]string{
		"bound to socket 1[core 2[hwt 0-1]]: [../..][BB/..]":                        "1,5",
		"bound to socket 0[core 1[hwt 1]], socket 1[core 2[hwt 0]]":                 "1,6",
		"bound to socket 0[core 0[hwt 0-1]], socket 0[co: [BB/BB][../..]":           "0,2,4,6",
		"bound to socket 1[core 3[hwt 0]]: [../..][.":                               "3",
		"bound to socket 1[core 0-1]: [. .][B B]":                                   "1,3,5,7",
		"bound to [../.B][../..]":                                                   "6",
		"bound to SK1:L31:L22:L12:CR2:HT4-5:NM1":                                    "1,5",
		"bound to socket 1[core 8[hwt 0]]: [./././././././.][B/././././././.]":      doesNotFit,
		"bound to socket 0[core 2[hwt 0]]: [././B/.]":                               doesNotFit,
		"bound to socket 1[core 2[hwt 0-1]]: [../..][BB/..]step 1 of the solver...": "1,5",
	} {
		if got := bindingIn(t, text).on(node).String(); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"is not bound (or bound to all available processors)", "not bound"} {
		if !bindingIn(t, text).unbound() {
			t.Errorf("%s: is bound", text)
		}
	}
}

func TestDressOfALogDoesNotMatter(t *testing.T) {
	clean := bound(0, 1) + bound(1, 13) + bound(2, 25) + bound(3, 37) + failedLookupLog(true)
	eachLine := func(before, after string) string {
		return before + strings.ReplaceAll(strings.TrimSpace(clean), "\n", after+"\n"+before) + after
	}
	want, err := explainText(t, clean, bySocket(0), fourSockets(0, 1))
	if err != nil {
		t.Fatal(err)
	}
	tagged := clean
	for _, rank := range []string{"0", "1", "2", "3"} {
		tagged = strings.ReplaceAll(tagged, "[rank="+rank+"] ", "")
		tagged = strings.ReplaceAll(tagged, "[n1:10"+rank+"]", "Sat Jan  2 09:01:52 2016[1,"+rank+"]<stderr>:[n1:10"+rank+"]")
	}
	for name, text := range map[string]string{
		"Windows":              "\ufeff" + eachLine("", "\r"),
		"quoted in mail":       eachLine(">> ", " "),
		"among other output":   eachLine("iteration [3] 50%", "\n\xff\xfe MCW rank is a phrase\n"),
		"pasted from a page":   strings.ReplaceAll(clean, " ", "\u00a0"),
		"after a progress bar": eachLine("10%\r20%\r", ""),
		"run together":         strings.ReplaceAll(clean, "\n", ""),
		"ranks only in tags":   tagged,
		"decimal commas":       strings.ReplaceAll(clean, ".", ","),
		"1.8's devices":        strings.NewReplacer("using port", "using device", ":1\n", "\n").Replace(clean),
		"a 2015 debugging aid": strings.NewReplacer("from this process to", "for", "Process is bound: distance to device is ", "Proc is bound: distance=").Replace(clean),
	} {
		got, err := explainText(t, text, bySocket(0), fourSockets(0, 1))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want.Ranks, got.Ranks, cmp.AllowUnexported(Device{}), cmpopts.IgnoreUnexported(Rank{})); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestBindingOfARealMpirun(t *testing.T) {
	mpirun := testenv.Program(t, "orterun", "openmpi-bin")
	machine, err := sysfs.Read("/")
	if err != nil {
		t.Fatal(err)
	}
	node := machine.Node.WithOwnCards()
	node.Cards = nil
	machines.AddCard(node, node.NUMA[0].ID, 1, machines.Gen3x8)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	// Only the tag says which rank the openib line is from.
	output, err := exec.CommandContext(ctx, mpirun, "--allow-run-as-root", "-np", "1", "--bind-to", "core", "--report-bindings", "--tag-output",
		"sh", "-c", "echo openib: using port mlx5_0:1; grep Cpus_allowed_list /proc/self/status").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	e, err := explainText(t, string(output), bySocket(0), node)
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if rank := e.Ranks[0]; rank.BindingFrom != FromLog || rank.Verdict != Right || !strings.Contains(string(output), "list:\t"+rank.CPUs.String()+"\n") {
		t.Errorf("got %+v from %s", rank, output)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(failedLookupLog(true))
	f.Add("[1,0]<stderr>:[n1:9] MCW rank 0 bound to socket 0[core 0[hwt 0]]: [B/.][./.]\n[n1:7] Process is not bound: distance to device is 0.0\n")
	f.Add("MCW rank 1 bound to SK0:HT1-2\nMCW rank 0 not bound\n[a] [rank=1] openib: using device mlx5_1")
	node := machines.New(2, 1, 2)
	machines.AddCard(node, 0, 2, machines.Gen3x8)
	machines.AddCard(node, machines.Unknown, 1, machines.Gen3x8)
	f.Fuzz(func(t *testing.T, text string) {
		e, err := explainText(t, text, bySocket(0), node)
		if err != nil {
			return
		}
		for number, rank := range e.Ranks {
			if rank.Number != number || rank.Host == "" || rank.CPUs.IsEmpty() || rank.Detail == "" {
				t.Errorf("%+v", rank)
			}
		}
		if report.JSON(io.Discard, e) != nil || e.Print(report.NewPage(io.Discard)) != nil {
			t.Errorf("cannot print %+v", e)
		}
	})
}
