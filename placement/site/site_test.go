package site

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func newNode() *topology.Node {
	return &topology.Node{
		NUMA: []topology.NUMANode{{ID: 0}, {ID: 8}},
		Cards: []topology.Card{
			{Ports: []topology.Port{{Device: "mlx5_1", Number: 1, PCI: "0000:3b:00.0"}, {Device: "mlx5_1", Number: 2, PCI: "0000:3b:00.0"}}},
			{Ports: []topology.Port{{Device: "mlx5_10", Number: 1, PCI: "0000:c1:00.0"}, {Device: "mlx5_11", Number: 1, PCI: "0000:c1:00.1"}}},
		},
	}
}

func parse(t testing.TB, text string) *Site {
	t.Helper()
	site, err := Parse("site.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return site
}

func apply(t testing.TB, site *Site, host string, node *topology.Node) *topology.Node {
	t.Helper()
	corrected, err := site.Apply(host, node)
	if err != nil {
		t.Error(err)
	}
	return corrected
}

func TestRulesSelectHostsAndPorts(t *testing.T) {
	for keys, want := range map[string]string{
		``:                                  "xxxx",
		`ports = "all"`:                     "xxxx",
		`ports = "mlx5_1"`:                  "xx..",
		`ports = ["mlx5_1:2", "mlx5_11"]`:   ".x.x",
		`ports = "C1:00.1, 0000:3b:00.0:1"`: "x..x",
		`ports = "0000:c1:00"`:              "..xx",
		`hosts = "m*,n[01-10]"`:             "xxxx",
		`hosts = ["n[1-10]", "n0", "*.ib"]`: "....",
		`hosts = "N0?.example.org"`:         "xxxx",
	} {
		got := ""
		for _, port := range apply(t, parse(t, "[[rule]]\nexclude = true\n"+keys), "n07", newNode()).Ports() {
			got += map[bool]string{true: "x", false: "."}[port.ExcludedBy != ""]
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}

func TestLaterRulesWinAndAreNamed(t *testing.T) {
	site := parse(t, "\ufeff# caf\xe9\r\n[[rule]]\r\nexclude = true\r\nrate = 56\r\nreason = \"données\"\r\n\r\n"+
		"[[rule]]\r\n\tports = \"mlx5_1\"\r\nexclude = false\r\nfabric = \"réseau\"\r\nnuma = 8")
	node, want := newNode(), newNode()
	for _, port := range want.Ports() {
		port.Rate, port.RateSetBy = 56, "site.toml:2 (données)"
		if port.CardIndex == 1 {
			port.ExcludedBy = port.RateSetBy
			continue
		}
		port.Fabric.Name, port.FabricSetBy = "réseau", "site.toml:7"
		port.Card.NUMA, port.Card.LocalitySetBy = []int{8}, "site.toml:7"
	}
	if got := apply(t, site, "n1", node); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if !reflect.DeepEqual(node, newNode()) {
		t.Error("Apply changed the node that it was given")
	}
}

func TestTheLastRuleWinsHoweverItNamesTheHost(t *testing.T) {
	ways := []string{``, `hosts = "*"`, `hosts = "n*"`, `hosts = "n1[0-9]"`, `hosts = "n12"`, `hosts = "m1,n12,n1?"`}
	for _, first := range ways {
		for _, last := range ways {
			site := parse(t, "[[rule]]\nfabric = 'first'\n"+first+"\n[[rule]]\nfabric = 'last'\n"+last+"\n[[rule]]\nfabric = 'other'\nhosts = 'n1'")
			if got := apply(t, site, "n12", newNode()).Ports()[0].Fabric.Name; got != "last" {
				t.Errorf("%s, then %s: got the fabric %q", first, last, got)
			}
		}
	}
}

func TestAMissingNUMANodeIsAnError(t *testing.T) {
	_, err := parse(t, "[[rule]]\nnuma = [0, 1]").Apply("n1", newNode())
	if !errors.Is(err, fault.BadInput) || !strings.Contains(err.Error(), "site.toml:1 names NUMA node 1, but host n1 has only 0,8") {
		t.Errorf("got %v", err)
	}
}

func TestLikeHostsShareOneNode(t *testing.T) {
	site, node := parse(t, "[[rule]]\nhosts = 'n*'\nrate = 100\n[[rule]]\nhosts = '?1'\nports = 'absent'\nrate = 1"), newNode()
	if apply(t, site, "m1", node) != node || apply(t, nil, "n1", node) != node {
		t.Error("a host without rules got a copy")
	}
	first := apply(t, site, "n0", node)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			if apply(t, site, fmt.Sprint("n", i), node) != first {
				t.Errorf("n%d got a node of its own", i)
			}
		})
	}
	group.Wait()
}

func TestOldNodesAreForgotten(t *testing.T) {
	site := parse(t, "[[rule]]\nrate = 100")
	for range 3 * maxApplied {
		apply(t, site, "n1", newNode())
	}
	if len(site.applied) > maxApplied {
		t.Errorf("%d nodes are still held", len(site.applied))
	}
}

func TestAllMistakesAreReportedWithTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"x = 1\n[[rule]]\nhosts = 'n[4-1],a;b'\nports = 'mlx5_*'\nexclude = 'yes'\nfabrik = 'a'\n" +
			"[[rule]]\nreason = 1\n[[rule]]\nrate = nan\nnuma = []\nfabric = ''\n[[rules]]\nrate = 1": "1 3 3 4 5 6 7 8 10 11 12 13",
		"\n[rule]\nrate = 1":                    "2",
		"[[rule]]\nrate = 1\nrate = 2":          "3",
		"[[rule]]\n\nhosts = n1":                "3",
		"x = " + strings.Repeat("[", 3_000_000): "1",
	} {
		_, err := Parse("f", []byte(text))
		if !errors.Is(err, fault.BadInput) {
			t.Fatalf("%.40q: got %v", text, err)
		}
		var lines []string
		for _, match := range regexp.MustCompile(`(?m)^f:(\d+): `).FindAllStringSubmatch(err.Error(), -1) {
			lines = append(lines, match[1])
		}
		if strings.Join(lines, " ") != want {
			t.Errorf("want mistakes on lines %s, got:\n%v", want, err)
		}
	}
}

func TestSampleIsInertUntilUncommented(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy", "site.toml"))
	if err != nil {
		t.Fatal(err)
	}
	uncommented := regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(string(data), "$1")
	if shipped, all := len(parse(t, string(data)).rules), len(parse(t, uncommented).rules); shipped != 0 || all != 6 {
		t.Errorf("got %d rules as shipped and %d uncommented, want 0 and 6", shipped, all)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[[rule]]\nhosts = ['n[1-4]*']\nports = 'c1:00.0:1'\nexclude = true\nnuma = [0]\nrate = 1.5\nfabric = 'a'\nreason = 'b'")
	f.Add("rule = [{rate = 1}, 2]\n[a.\"b\"]\n'c'.d = 1")
	f.Fuzz(func(t *testing.T, text string) {
		site, err := Parse("f", []byte(text))
		if err == nil {
			_, err = site.Apply("n1", newNode())
		}
		if err != nil && !errors.Is(err, fault.BadInput) {
			t.Errorf("an error of the wrong kind: %v", err)
		}
	})
}

func BenchmarkApplyTo20000Hosts(b *testing.B) {
	site, node := parse(b, strings.Repeat("[[rule]]\nhosts = 'n[1-15000],gpu*'\nports = 'mlx5_11'\nrate = 100\n", 10)), newNode()
	for b.Loop() {
		for i := range 20000 {
			_, _ = site.Apply(fmt.Sprint("n", i), node)
		}
	}
}
