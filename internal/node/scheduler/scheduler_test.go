package scheduler

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

func describe(hosts []mapping.Host, err error) string {
	if err != nil {
		return "error"
	}
	var words []string
	for _, host := range hosts {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s:%d@%s", host.Name, host.Slots, host.CPUs), "@"))
	}
	return strings.Join(words, " ")
}

func TestHosts(t *testing.T) {
	for _, test := range []struct{ variable, text, want string }{
		{"PBS_NODEFILE", "b\na\nb\n", "b:2 a:1"},
		{"PBS_NODEFILE", "a.site\nb.site\n", "a.site:1 b.site:1"},
		{"PBS_NODEFILE", "", "error"},
		{"PE_HOSTFILE", "a 2 all.q@a UNDEFINED\nb 3 all.q@b <NULL>\na 1 long.q@a 0,1\n", "a:3 b:3"},
		{"LSB_MCPU_HOSTS", "b 4 a 2 b 1 ", "b:5 a:2"},
		{"LSB_MCPU_HOSTS", "b 4 a", "error"},
		{"LSB_MCPU_HOSTS", "b a", "error"},
		{"LSB_DJOB_HOSTFILE", "a\na\nb\n", "a:2 b:1"},
		{"LSB_AFFINITY_HOSTFILE", "a 0,8 0 2\rb 3\r\na 1,9 0 2\n", "a:2@0-1,8-9 b:1@3"},
		{"LSB_AFFINITY_HOSTFILE", "", ""},
		{"LSB_AFFINITY_HOSTFILE", "a x\n", "error"},
	} {
		env := map[string]string{test.variable: test.text}
		if strings.HasSuffix(test.variable, "FILE") {
			env[test.variable] = filepath.Join(t.TempDir(), "hosts")
			testenv.Must(t, os.WriteFile(env[test.variable], []byte(test.text), 0o644))
		}
		if got := describe(Hosts(func(name string) string { return env[name] })); got != test.want {
			t.Errorf("%s %q: got %q, want %q", test.variable, test.text, got, test.want)
		}
	}
}

const resources = `{"version": 1, "execution": {"nodelist": ["n[7-8]", "m1"], "R_lite": [
	{"rank": "3,12", "children": {"core": "0-3", "gpu": "0"}}, {"rank": "5", "children": {"core": "2,4"}}]}}`

func TestFluxHostsAreInTheOrderOfTheirRanks(t *testing.T) {
	for text, want := range map[string]string{
		resources: "n7:4 n8:2 m1:4",
		strings.Replace(resources, `, "m1"`, "", 1): "error",
		"{}": "error",
	} {
		if got := describe(parseResources(text)); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func FuzzHostsHaveNames(f *testing.F) {
	f.Add(resources)
	f.Add("a 2 b 1")
	f.Add("a 0,8 0 2\nb 3\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) ([]mapping.Host, error){parseResources, parseHostsAndCounts, parseAffinity} {
			hosts, _ := parse(text)
			for _, host := range hosts {
				if host.Name == "" || host.Slots < 0 {
					t.Errorf("got %+v", host)
				}
			}
		}
	})
}
