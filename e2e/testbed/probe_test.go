//go:build linux

package testbed

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

type probed struct {
	Ports []struct {
		Host, Name string
		Gbps       float64
		Slow       bool
	}
	Fabrics      [][]string
	RemoteFactor float64 `json:"remote_factor"`
}

// decode runs a command that prints JSON.
func (g *guests) decode(t testing.TB, command string, into any) {
	t.Helper()
	g.run(t, command+" >/share/result.json")
	text, err := os.ReadFile(filepath.Join(g.share, "result.json"))
	testenv.Must(t, err)
	testenv.Must(t, json.Unmarshal(text, into))
}

// expectFabrics has the real perftest find which ports reach each other. Its deadline is beyond any busy emulator.
func (g *guests) expectFabrics(t *testing.T, want string) {
	testenv.Program(t, "ib_write_bw", "perftest")
	var got probed
	if g.decode(t, "railyard probe -H node0,node1 --reach-only --deadline 4m --format json", &got); fmt.Sprint(got.Fabrics) != want {
		t.Errorf("the probe finds the fabrics %v; want %s", got.Fabrics, want)
	}
}

// BenchmarkProbe holds the probe to what the testbed is told to emulate, and a plan on its rules to what a job then gets.
func BenchmarkProbe(b *testing.B) {
	g := boot(b, "CORES=3", "RATE=3mbit")
	for _, factor := range []float64{1, 0.7, 0.5} {
		b.Run(fmt.Sprint("factor ", factor), func(b *testing.B) {
			g.onBoth(b, fmt.Sprint("limit 3mbit ", factor))
			measured := numberAfter(b, "remote_factor = ", g.run(b, probeRules))
			if b.ReportMetric(measured, "factor"); math.Abs(measured-factor) > 0.1 {
				b.Errorf("the probe finds the factor %v", measured)
			}
			g.expectPrediction(b, 3)
		})
	}
	b.Run("a rail at half", func(b *testing.B) {
		g.onBoth(b, "limit 3mbit 1")
		g.run(b, "on node1 limit 1.5mbit 1 rail1")
		var got probed
		g.decode(b, "railyard probe -H node0,node1 --format json", &got)
		for _, port := range got.Ports {
			b.ReportMetric(1000*port.Gbps, port.Host+"/"+port.Name+"-Mbit/s")
			if port.Slow != (port.Host == "node1" && port.Name == "mlx4_1:1") {
				b.Errorf("node1's mlx4_1:1 alone is slow; got %+v", port)
			}
		}
		g.run(b, probeRules)
		for ranks := 1; ranks <= 3; ranks++ {
			g.expectPrediction(b, ranks)
		}
	})
}

const probeRules = "railyard probe -H node0,node1 --format toml 2>/dev/null | tee /run/site.toml"

// expectPrediction runs so many ranks on each node, as planned by the last probeRules.
func (g *guests) expectPrediction(b *testing.B, ranks int) {
	job := "--site /run/site.toml " + onSocket0(ranks)
	predicted := float64(ranks) * 1000 * numberAfter(b, `(?:Whole job|Predicted): +`, g.run(b, "railyard plan "+job))
	got := numberAfter(b, "mbit=", g.run(b, "railyard run "+job+" --launcher-args '"+ucx.options+"' -- exchange pairs 65536 16"))
	b.ReportMetric(predicted, fmt.Sprint(ranks, "-ranks-predicted-Mbit/s"))
	b.ReportMetric(got, fmt.Sprint(ranks, "-ranks-Mbit/s"))
	if math.Abs(predicted/got-1) > 0.15 {
		b.Errorf("%d ranks a node got %.2f Mbit/s, and %.2f were predicted", ranks, got, predicted)
	}
}

func numberAfter(t testing.TB, pattern, text string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern + `([\d.e-]+)`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %q in\n%s", pattern, text)
	}
	number, err := strconv.ParseFloat(match[1], 64)
	testenv.Must(t, err)
	return number
}
