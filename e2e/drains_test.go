//go:build linux

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestAStoredPlanKeepsOffThePortsThatWereLostSince(t *testing.T) {
	t.Parallel()
	b := newBench(t, openMPI4)
	host := b.hostName()
	b.write("site.toml", "")
	server := b.startServer("--site", "site.toml")
	b.run(words("railyard node register --topology node.xml --name", strings.ToUpper(host)+".example.org")...)
	var plan struct{ ID string }
	b.must(json.Unmarshal([]byte(b.run(words("railyard plan --format json -np 2 --map-by socket --bind-to core --ports-per-rank 2")...)), &plan))
	first := b.planned("--plan " + plan.ID)
	b.expectRun("", "--plan "+plan.ID)
	expectOff := func(lost ...string) {
		t.Helper()
		run := words("railyard run --plan " + plan.ID + " -- report")
		line := []string{"sh", "-c", b.run(words("railyard plan --format mpirun --plan " + plan.ID + " -- report")...)}
		for _, command := range [][]string{run, line} {
			ranks := b.reports(command...)
			if !slices.EqualFunc(ranks, first, func(got, was report) bool {
				offered := strings.Split(got.UCX+","+got.OpenIB, ",")
				return got.CPUs == was.CPUs && got.UCX != "" && !slices.ContainsFunc(lost, func(port string) bool { return slices.Contains(offered, port) })
			}) {
				t.Errorf("%q without %v gave %+v; the plan was %+v", command, lost, ranks, first)
			}
		}
	}

	b.run(words("railyard node drain", host, "01:00.0:1")...)
	expectOff("mlx4_0:1")
	b.write("packed", b.run(words("railyard plan --format exec -np 1")...))
	const preset = "UCX_NET_DEVICES=mlx4_0:1,mlx4_1:2 railyard exec --plan packed --topology node.xml -- printenv UCX_NET_DEVICES"
	if got, said, _ := b.try(words(preset)...); got != "mlx4_1:2\n" || !strings.Contains(said, "took mlx4_0:1 out of UCX_NET_DEVICES") {
		t.Errorf("exec --plan left the user's list as %q, and said %q", got, said)
	}

	b.write("node.xml", strings.NewReplacer("mlx4_0", "mlx4_1", "mlx4_1", "mlx4_0").Replace(b.read(b.path("node.xml"))))
	b.run(words("railyard node register --topology node.xml --name", host)...)
	expectOff("mlx4_1:1")

	b.end(server, syscall.SIGTERM)
	b.write("site.toml", "[[rule]]\nports = \"mlx4_0\"\nexclude = true\n")
	b.startServer("--site", "site.toml")
	expectOff("mlx4_1:1", "mlx4_0:1", "mlx4_0:2")

	b.expectExit(0, "no usable port is left on "+host, words("railyard node drain", host, "mlx4_1:2")...)
	b.expectExit(1, "No usable port is left", words("railyard doctor --hosts", host)...)
}
