package verify

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// A launcher forwards each host's output in pieces that end anywhere.
func TestOutputThatIsCutAndMixedReadsTheSame(t *testing.T) {
	c := newCluster(t, 2)
	c.hosts[1].rdma(far, 123456, 654320)
	outputs := []string{c.hosts[0].reader(0, ""), c.hosts[1].reader(1, "")}
	want, err := parseReading(strings.NewReader(outputs[0] + outputs[1]))
	if err != nil || len(want) != 2 {
		t.Fatal(want, err)
	}
	rapid.Check(t, func(t *rapid.T) {
		left, mixed := [2]string(outputs), "Warning: a launcher's own words\n"
		for left[0]+left[1] != "" {
			i := rapid.IntRange(0, 1).Draw(t, "host")
			size := min(len(left[i]), rapid.IntRange(512, 4096).Draw(t, "piece"))
			mixed, left[i] = mixed+left[i][:size], left[i][size:]
		}
		if got, err := parseReading(strings.NewReader(mixed)); err != nil || !reflect.DeepEqual(got[0].CPUs, want[0].CPUs) ||
			!reflect.DeepEqual(between(want[0].samples[0], got[1].samples[1]), between(want[0].samples[0], want[1].samples[1])) {
			t.Fatalf("%v from\n%s", err, mixed)
		}
	})
}

func TestAnAnswerWithAGapIsNoAnswer(t *testing.T) {
	lines := strings.SplitAfter(newFakeHost(t).reader(0, ""), "\n")
	for gap := 0; gap+2 < len(lines); gap += 2 {
		if got, _ := parseReading(strings.NewReader(strings.Join(lines[:gap], "") + strings.Join(lines[gap+2:], ""))); len(got) != 0 {
			t.Errorf("read without %s", lines[gap])
		}
	}
}

func TestMappedFollowsTheRanks(t *testing.T) {
	c := newCluster(t, 2)
	reading := c.read(t, "")
	reading[0].CPUs, reading[1].CPUs = cpuset.Of(0), cpuset.Of(0)
	reading[2], reading[3] = &Answer{Host: "n1", CPUs: cpuset.Of(12)}, &Answer{Host: "n2", CPUs: cpuset.Of(12)}
	nodeOf := func(string) (*topology.Node, error) { return c.node, nil }
	mapped, err := reading.Mapped(nodeOf)
	testenv.Must(t, err)
	second := mapped.Hosts[1]
	if len(mapped.Shapes) != 1 || second.Host != "n2" || second.Ranks[0].First != 1 || second.Ranks[0].Stride != 2 ||
		mapped.Shapes[0].Bindings[1].CPUs.String() != "12" || !mapped.Shapes[0].Bindings[1].Bound {
		t.Errorf("%+v", mapped)
	}

	reading[1].samples[0]["port"][0].fields = []string{"state=1"}
	if _, err := reading.Mapped(nodeOf); !errors.Is(err, fault.Unsatisfiable) {
		t.Errorf("a host that lacks a port is planned like the others: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("{railyard 0 1 rank n1 0-3 0}{railyard 0 2 port 1 a:1 state=4 software=e counters/port_xmit_data=4 0}\n{railyard 0 3 net 0 e type=1 0}{railyard 0 4 end 0}")
	f.Fuzz(func(t *testing.T, output string) {
		reading, _ := parseReading(strings.NewReader(output))
		result := Judge(Run{AsIs: true, Before: reading, After: reading})
		if err := result.Print(&strings.Builder{}); err != nil || result.Verdict().Blames() {
			t.Fatalf("one reading twice gives %s, %v", result.Verdict(), err)
		}
	})
}

func TestALauncherThatTripsOnceIsTriedAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Must(t, os.WriteFile("answer", []byte(newFakeHost(t).reader(0, "")), 0o600))
	for script, want := range map[string]struct {
		hosts int
		fails bool
	}{
		"mkdir a && exit 1; cat answer":            {1, false},
		"mkdir b && cat answer; exit 1":            {1, true},
		"mkdir c || mkdir d || cat answer; exit 1": {0, true},
	} {
		if reading, err := Take(t.Context(), []string{"sh", "-c", script}); len(reading) != want.hosts || (err != nil) != want.fails {
			t.Errorf("%s: read %d hosts with the error %v; want %+v", script, len(reading), err, want)
		}
	}
}

func TestEachDriverCountsInItsOwnUnits(t *testing.T) {
	h := newFakeHost(t)
	h.Write("sys/class/infiniband/mlx4_0/device/uevent", "DRIVER=hfi1\nPCI_CLASS=20800")
	h.Remove(portFile(far, "counters"))
	for name, value := range map[string]string{"ip4OutOctets": "700", "ip6OutOctets": "70", "ip4InOctets": "500", "ip6InOctets": "50"} {
		h.WritePort(far, "hw_counters/"+name, value)
	}
	reading, err := parseReading(strings.NewReader(h.reader(0, "")))
	if err != nil || reading[0] == nil {
		t.Fatal(reading, err)
	}
	got := map[string]Traffic{}
	for _, port := range reading[0].samples[0]["port"] {
		got[port.name] = Traffic{port.counters()["sent"], port.counters()["received"]}
	}
	for port, want := range map[string]Traffic{near: {8000, 8000}, far: {770, 550}, "mlx4_1:2": {4000, 4000}} {
		if got[port] != want {
			t.Errorf("%s: got %v, want %v", port, got[port], want)
		}
	}
}
