//go:build linux

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
)

func TestBadLinksAreNamedAcrossTheCluster(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.write("site.toml", "[[rule]]\nports = ['mlx4_9']\nexclude = true\n[[rule]]\nhosts = 'm[1-4]'\nports = ['mlx4_0']\nexclude = true\n")
	b.certs("--dir ca --servers 127.0.0.1")
	server := b.watch("data", "--site site.toml --metrics 127.0.0.1:0 --listen unix://socket")
	b.env = append(b.env, "RAILYARD_SERVER=unix://"+b.path("socket"))
	tree := sysfstest.Example(t, registrytest.DualRail)
	tree.Write("sys/class/dmi/id/bios_version", "2.10")
	tree.SetRate("mlx4_0:1", 56)
	tree.WritePort("mlx4_0:1", "counters/link_downed", "4")
	tree.WritePort("mlx4_0:2", "counters/symbol_error", "7")
	agent := words("railyard agent --name n1 --interval 20ms --heartbeat 200ms --root", tree.Root)
	awaitList := func(wanted ...string) (list string) {
		t.Helper()
		for _, want := range wanted {
			b.await("node list to say "+want, func() bool {
				list = strings.Join(strings.Fields(b.run("railyard", "node", "list")), " ")
				return strings.Contains(list, want)
			})
		}
		return list
	}
	running := b.start(agent...)
	if list := awaitList("n1", "mlx4_9 at site.toml:1, the hosts at site.toml:4"); strings.Contains(list, "PROBLEM") {
		t.Errorf("old errors count: %s", list)
	}

	tree.WritePort("mlx4_0:1", "counters/link_downed", "7")
	tree.WritePort("mlx4_0:2", "counters/symbol_error", "47")
	awaitList("n1 mlx4_0:1 lost its link 3 times", "n1 mlx4_0:2 makes errors: symbol_error rose by 40", "railyard node drain n1 mlx4_0:1")

	// As over a reboot.
	b.end(running, syscall.SIGTERM)
	tree.Remove("sys/class/infiniband/mlx4_1")
	tree.SetRate("mlx4_0:1", 40)
	b.start(agent...)
	awaitList("n1 mlx4_1:2 has vanished", "n1 mlx4_0:1 has trained down from 56 Gb/s to 40 Gb/s", "lost its link 3 times")

	awaitList("railyard node drain n1 0000:03:00.0:2")
	b.run(words("railyard node drain n1 mlx4_0:2,0000:03:00.0:2")...)
	page := server.expectMetrics(`railyard_link_problem{host="n1",kind="flaps",port="mlx4_0:1"} 1`, "railyard_site_rules_unmatched 2")
	checks := b.run(words("railyard doctor --hosts n1")...)
	if !strings.Contains(checks, "railyard node drain n1 mlx4_0:1") || !strings.Contains(checks, "mlx4_9") || regexp.MustCompile(`mlx4_.:2`).MatchString(checks+page) {
		t.Errorf("doctor and the metrics should name all but the drained ports:\n%s%s", checks, page)
	}
	for flag, want := range map[string]int{"--strict": 1, "--strict=link-health": 1, "--strict=pyxis": 0, "--strict=nothing": 2} {
		if _, stderr, status := b.try("railyard", "doctor", "--hosts", "n1", flag); status != want {
			t.Errorf("%s: exit status %d, want %d\n%s", flag, status, want, stderr)
		}
	}

	b.run(words("railyard node register --name n1 --root", tree.Root)...)
	if list := b.run(words("railyard node list --format json")...); strings.Contains(list, "vanished") || !strings.Contains(list, `"bios": "2.10"`) {
		t.Errorf("a registration by hand should accept the host as it is, and tell its BIOS:\n%s", list)
	}
}
