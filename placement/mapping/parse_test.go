package mapping_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestOptionsAreWrittenAsOpenMPIReadsThem(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "",
		"Package:pe=2:SPAN":         "socket:PE=2,span",
		"ppr:2:numa:oversubscribe":  "ppr:2:numa:oversubscribe",
		"core:NOOVERSUBSCRIBE,PE=1": "core:PE=1",
	} {
		if by, err := mapping.ParseMapBy(text); err != nil || by.String() != want {
			t.Errorf("ParseMapBy(%q) = %q, %v; want %q", text, by, err, want)
		}
	}
	for _, text := range []string{"none", "board", "ppr:2", "ppr:0:node", "ppr:2:slot", "core:PE=x", "core:PE=-1", "core:fast"} {
		if _, err := mapping.ParseMapBy(text); !errors.Is(err, fault.Invalid) {
			t.Errorf("ParseMapBy(%q): got %v", text, err)
		}
	}
	for _, text := range []string{"slot", "node", "core:fast"} {
		if _, err := mapping.ParseBindTo(text); !errors.Is(err, fault.Invalid) {
			t.Errorf("ParseBindTo(%q): got %v", text, err)
		}
	}
}

func slotsOf(hosts []mapping.Host) string {
	var words []string
	for _, h := range hosts {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s:%d/%d", h.Name, h.Slots, h.MaxSlots), "/0"))
	}
	return strings.Join(words, " ")
}

func TestParseHosts(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-2],m7":   "n1:0 n2:0 m7:0",
		"n[1,3]:8, m": "n1:8 n3:8 m:0",
		"a,b,a,a:2":   "a:4 b:1",
		"a:*,b:0":     "a:0",
	} {
		if hosts, err := mapping.ParseHosts(list); slotsOf(hosts) != want {
			t.Errorf("%q: got %q (%v), want %q", list, slotsOf(hosts), err, want)
		}
	}
	for list, want := range map[string]fault.Kind{
		"": fault.Invalid, "a:x": fault.Invalid, ":4": fault.Invalid, "a;b": fault.Invalid, "a:-1": fault.Invalid,
		"n[0-9999999999]": fault.TooLarge, "a[1-99999],b[1-99999]": fault.TooLarge, "a:1099511627776": fault.TooLarge,
	} {
		if _, err := mapping.ParseHosts(list); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %q", list, err, want)
		}
	}
}

func TestParseHostfile(t *testing.T) {
	for text, want := range map[string]string{
		"a slots=2 max_slots=4\nb max-slots=3\nc\n":      "a:2/4 b:3/3 c:0",
		"\ufeff# café\r\n\r\n\ta\tslots = 2 // x\r\nb:4": "a:2 b:4",
		"\xff\xfea\x00:\x002\x00":                        "a:2",
		"a 4\nb\t2 max_slots=3\na 1":                     "a:5 b:2/3",
		"a.x 4 all.q@a.x UNDEFINED\nb 2 long@b 0,0:0,1":  "a.x:4 b:2",
		"a\rb\ra\r":                      "a:2 b:1",
		"n[1-3] slots=2\n^n2\nm slots=0": "n1:2 n3:2",
	} {
		if hosts, err := mapping.ParseHostfile([]byte(text)); slotsOf(hosts) != want {
			t.Errorf("%q: got %q (%v), want %q", text, slotsOf(hosts), err, want)
		}
	}
	for _, line := range []string{"a slot=4", "a b", "a 4 b 4", "a 4 8", "a 4 slots=2", "a:2 4", "a slots=", "a:2 slots=3", "a slots=4 max_slots=2", "$(a)"} {
		_, err := mapping.ParseHostfile([]byte("ok\n" + line))
		if !errors.Is(err, fault.BadInput) || errors.Is(err, fault.Invalid) || !strings.HasPrefix(err.Error(), "line 2: ") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestParseRankfile(t *testing.T) {
	pins := must(mapping.ParseRankfile([]byte("\ufeffrank 2=a slot=3\r\n\r\nrank 1 = b\tslot = 1:0, 2 # é\r\nrank 0=a slot=0-1")))
	want := []mapping.Pin{{Rank: 0, Host: "a", Slots: "0-1"}, {Rank: 1, Host: "b", Slots: "1:0,2"}, {Rank: 2, Host: "a", Slots: "3"}}
	if !slices.Equal(pins, want) {
		t.Errorf("got %v, want %v", pins, want)
	}
	if got := slotsOf(must(mapping.RankfileHosts(pins))); got != "a:2 b:1" {
		t.Errorf("got hosts %s", got)
	}
	for _, line := range []string{"rank 0=a slot=1", "rank 1=a", "rank x=a slot=0", "rank 1=a slot=", "rank 1=a slot=3-1", "rank 1=a slot=1 2", "a slots=4"} {
		if _, err := mapping.ParseRankfile([]byte("rank 0=a slot=0\n" + line)); !errors.Is(err, fault.BadInput) || !strings.HasPrefix(err.Error(), "line 2: ") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestSlotsCountFromTheFirstAllowedCore(t *testing.T) {
	numbering := mapping.NewNumbering(newNode(2, 1, 4, 2), cpus("4-7,12-15"))
	if got := numbering.Slots(cpus("4-5,12-13"), false); got != "0-1" {
		t.Errorf("two cores: got %s", got)
	}
	if got := numbering.Slots(cpus("13"), true); got != "3" || !numbering.NeedsThreads(cpus("13")) {
		t.Errorf("one thread: got %s", got)
	}
}

func TestSlotsReadBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		some := rapid.SliceOfN(rapid.IntRange(0, 15), 1, 16)
		bound := cpuset.Of(some.Draw(r, "bound")...)
		numbering := mapping.NewNumbering(newNode(2, 1, 4, 2), cpuset.Union(bound, cpuset.Of(some.Draw(r, "visible")...)))
		threads := numbering.NeedsThreads(bound)
		if got := must(numbering.CPUs(numbering.Slots(bound, threads), threads)); !got.Equal(bound) {
			r.Fatalf("%s came back as %s", bound, got)
		}
	})
}

func FuzzOptionsReadBack(f *testing.F) {
	f.Add("ppr:2:package:PE=2,span:oversubscribe")
	f.Add("core:overload-allowed")
	f.Fuzz(func(t *testing.T, text string) {
		if by, err := mapping.ParseMapBy(text); err == nil && must(mapping.ParseMapBy(by.String())) != by {
			t.Errorf("%+v does not read back", by)
		}
		if to, err := mapping.ParseBindTo(text); err == nil && must(mapping.ParseBindTo(to.String())) != to {
			t.Errorf("%+v does not read back", to)
		}
	})
}

// FuzzFiles maps whatever reads as a list of hosts, a hostfile or a rankfile.
func FuzzFiles(f *testing.F) {
	f.Add("n[1-2]:2,m")
	f.Add("a slots=2 max_slots=4\nb:2\nc\nc\n^d # comment")
	f.Add("rank 0=a slot=0:*;1:0,1\nrank 1=b slot=2-3")
	node := newNode(2, 1, 2, 2)
	f.Fuzz(func(t *testing.T, text string) {
		try := func(spec mapping.Spec, hosts []mapping.Host, err error) {
			if err == nil {
				_, err = mapping.Map(t.Context(), spec, hosts, slices.Repeat([]*topology.Node{node}, len(hosts)), nil)
			}
			if _, hasKind := errors.AsType[fault.Kind](err); err != nil && !hasKind {
				t.Errorf("an error of no kind: %v", err)
			}
		}
		hosts, err := mapping.ParseHosts(text)
		try(mapping.Spec{}, hosts, err)
		hosts, err = mapping.ParseHostfile([]byte(text))
		try(mapping.Spec{}, hosts, err)
		pins, err := mapping.ParseRankfile([]byte(text))
		if err == nil {
			hosts, err = mapping.RankfileHosts(pins)
		}
		try(mapping.Spec{Rankfile: pins}, hosts, err)
	})
}
