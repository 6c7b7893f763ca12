package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/diagnose/nodediff"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func checkFits(t interface{ Fatalf(string, ...any) }, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		if columns(line) > Width || Printable(line) != line {
			t.Fatalf("does not fit a terminal: %q", line)
		}
	}
}

func planOn(t testing.TB, node *topology.Node, hosts int, spec mapping.Spec) *placement.Plan {
	t.Helper()
	job, nodes := placement.Job{Mapping: spec}, make([]*topology.Node, hosts)
	for i := range nodes {
		job.Hosts, nodes[i] = append(job.Hosts, mapping.Host{Name: fmt.Sprint("n", i)}), node
	}
	plan, err := placement.Solve(t.Context(), job, nodes)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func twoCards() *topology.Node {
	node := machines.New(2, 1, 24)
	machines.AddCard(node, 0, 2, machines.Gen3x16)
	machines.AddCard(node, 1, 2, machines.Gen3x16)
	return node
}

func TestPrintableSpellsOutWhatATerminalWouldObey(t *testing.T) {
	for given, want := range map[string]string{
		"câble 線":        "câble 線",
		"\x1b]0;title\a": `\x1b]0;title\a`,
		"a\r\nb":         `a\r\nb`,
		"\u009b2J":       `\u009b2J`,
		"\u202eevil":     `\u202eevil`,
		"\x9b2J":         "\ufffd2J",
	} {
		if got := Printable(given); got != want {
			t.Errorf("Printable(%q) = %q, want %q", given, got, want)
		}
	}
}

func TestAnyTableFitsAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := Table{Header: rapid.SliceOfN(rapid.Just("HEAD"), 1, 12).Draw(t, "header")}
		marks := 0
		for range rapid.IntRange(1, 3).Draw(t, "rows") {
			row := make([]Cell, len(table.Header))
			for c := range row {
				row[c].Text = strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "線", ",", " ", "\x1b", "long-unbroken-word"}), 0, 20).Draw(t, "cell"), "")
				// The first column is repeated in each block.
				if c > 0 {
					row[c].Text += "#"
					marks++
				}
			}
			table.Rows = append(table.Rows, row)
		}
		var out strings.Builder
		page := NewPage(&out)
		page.Table(table)
		if err := page.Flush(); err != nil || strings.Count(out.String(), "#") != marks {
			t.Fatalf("want %d marks, got %v and\n%s", marks, err, &out)
		}
		checkFits(t, out.String())
	})
}

func TestColourDoesNotMoveColumns(t *testing.T) {
	draw := func(colour bool) string {
		var out strings.Builder
		page := NewPage(&out)
		page.colour = colour
		if err := Plan(page, planOn(t, twoCards(), 2, mapping.Spec{})); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	plain, coloured := draw(false), draw(true)
	if stripped := regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""); coloured == plain || stripped != plain {
		t.Errorf("plain:\n%s\ncoloured:\n%s", plain, coloured)
	}
}

func TestAHugeNodeFitsAndItsDrainStaysText(t *testing.T) {
	node := machines.New(12, 2, 8)
	for card := range 32 {
		machines.AddCard(node, card%24, 1, machines.Gen5x16)
	}
	node.Ports()[0].Drain = &topology.Drain{Reason: "\x1b[2J" + strings.Repeat("so long ", 30), By: "\rroot"}
	host := topology.Host{Name: "n1", Topology: node, Stale: true, ObservedAt: time.Now().Add(-time.Hour)}
	var out strings.Builder
	if err := errors.Join(
		Node(NewPage(&out), &host, time.Now()),
		NodeList(NewPage(&out), []topology.Host{host}, nodediff.Group([]topology.Host{host}, nil), time.Now()),
		Plan(NewPage(&out), planOn(t, node, 3, mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Node}})),
	); err != nil {
		t.Fatal(err)
	}
	checkFits(t, out.String())
	for text, want := range map[string]int{`\x1b[2J`: 2, "stale, 60 minutes ago": 1, "Stale: ": 1} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q appears %d times, want %d", text, got, want)
		}
	}
}

func TestPlanJSONHasEveryRankInOrder(t *testing.T) {
	plan := planOn(t, twoCards(), 3, mapping.Spec{Ranks: 100, MapBy: mapping.MapBy{Object: mapping.Node}})
	type rank struct {
		Rank       int
		Host, CPUs string
		Ports      []string
		Distance   topology.Distance
	}
	var want []rank
	for r := range plan.Ranks() {
		want = append(want, rank{Rank: r.Number, Host: r.Host, CPUs: r.CPUs.String(), Ports: r.Layout.PortNames(r.Seat), Distance: r.Distance()})
	}
	var out bytes.Buffer
	var got struct{ Ranks []rank }
	if err := errors.Join(PlanJSON(&out, plan, nil, nil), json.Unmarshal(out.Bytes(), &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.Ranks); diff != "" {
		t.Error(diff)
	}
}

func TestPlanJSONAllocatesNothingPerRank(t *testing.T) {
	plan := planOn(t, twoCards(), 2000, mapping.Spec{})
	if allocations := testing.AllocsPerRun(1, func() { _ = PlanJSON(io.Discard, plan, nil, nil) }); allocations > float64(plan.Size())/4 {
		t.Errorf("%v allocations for %d ranks", allocations, plan.Size())
	}
}

func TestAFailedWriteIsAnError(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	plan := planOn(t, twoCards(), 1, mapping.Spec{})
	if Plan(NewPage(closed), plan) == nil || PlanJSON(closed, plan, nil, nil) == nil {
		t.Error("the output was lost without a word")
	}
}
