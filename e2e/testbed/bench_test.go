//go:build linux

package testbed

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

const (
	// railRate is low enough that the emulator fills every rail.
	railRate = "3mbit"
	// bytesPerRail is about what a rail carries in each direction of a round, if all are used.
	bytesPerRail = 256 << 10
)

var (
	repeats       = flag.Int("repeats", 3, "how often BenchmarkRails runs each round")
	withOneLiners = flag.Bool("oneliners", true, "whether BenchmarkRails also tries the settings that a user could make instead")
)

// sizes are a message that UCX sends through one rail, and one that it stripes.
var sizes = [2]int{2 << 10, 64 << 10}

// speeds has the Mbit/s of a job at each of the sizes.
type speeds [2]float64

// oneLiners are what a user of UCX could set instead of using railyard.
var oneLiners = []string{
	"UCX_SINGLE_NET_DEVICE=y",
	"UCX_MAX_RNDV_RAILS=4 UCX_RNDV_THRESH=1024 UCX_MIN_RNDV_CHUNK_SIZE=512",
}

type job struct {
	// ranks are those of each node, all on socket 0.
	ranks int
	stack stack
}

// BenchmarkRails prints the rows of the table in docs/testbed.md, and reports the machine's load, which they depend on.
func BenchmarkRails(b *testing.B) {
	var table strings.Builder
	defer fmt.Print("\n", &table)
	for _, machine := range []struct {
		name     string
		rails    int
		settings []string
		jobs     []job
	}{
		{"2 rails", 2, []string{"CORES=3"}, []job{
			{3, openMPI5}, {2, openMPI5}, {1, openMPI5NoPML}, {2, mpichUCX}, {2, mpichLibfabric}, {1, mpichUCX}, {1, mpichLibfabric},
		}},
		{"4 rails", 4, []string{"RAILS=0 1 2 3", "CORES=4"}, []job{{3, openMPI5}, {4, openMPI5}}},
		{"2 planes", 2, []string{"PLANES=1", "CORES=2"}, []job{{2, openMPI5}}},
	} {
		b.Run(machine.name, func(b *testing.B) {
			g := boot(b, machine.settings...)
			for _, j := range machine.jobs {
				b.Run(fmt.Sprintf("%d ranks/%s", j.ranks, j.stack.name), func(b *testing.B) {
					row := fmt.Sprintf("| %s, %d | %s | %s |\n", machine.name, j.ranks, j.stack.name, strings.Join(g.compare(b, j, machine.rails), " | "))
					b.Log(row)
					table.WriteString(row)
					reportLoad(b)
				})
			}
		})
	}
}

// compare returns a cell for each size with crossing sockets free, the same with it at 0.5, and one for each of the oneLiners.
func (g *guests) compare(b *testing.B, j job, rails int) (cells []string) {
	g.use(b, j.stack)
	program := "exchange"
	for _, size := range slices.Repeat(sizes[:], *repeats) {
		program += fmt.Sprintf(" pairs %d %d", size, max(1, rails*bytesPerRail/j.ranks/size))
	}
	var others []string
	for _, factor := range []string{"1", "0.5"} {
		g.onBoth(b, "limit "+railRate+" "+factor)
		alone, planned := g.measure(b, j.stack.alone(j.ranks, program)), g.measure(b, j.stack.planned(j.ranks, program))
		for i := range sizes {
			cells = append(cells, fmt.Sprintf("%.1f: **%.2f**", alone[i], planned[i]/alone[i]))
		}
		for _, variables := range oneLiners {
			if *withOneLiners && factor == "1" {
				set := g.measure(b, j.stack.alone(j.ranks, variables+" "+program))
				others = append(others, fmt.Sprintf("%.2f, %.2f", set[0]/alone[0], set[1]/alone[1]))
			}
		}
	}
	return append(cells, others...)
}

// measure returns the median of each size's rounds.
func (g *guests) measure(b *testing.B, command string) (medians speeds) {
	// A job may be ended in MPI_Finalize, so its rounds count and not its status.
	output, _ := g.try(b, command)
	for i, size := range sizes {
		var rounds []float64
		for _, match := range regexp.MustCompile(fmt.Sprintf(`bytes=%d .* mbit=(\S+) data=ok`, size)).FindAllStringSubmatch(output, -1) {
			mbit, err := strconv.ParseFloat(match[1], 64)
			testenv.Must(b, err)
			rounds = append(rounds, mbit)
		}
		if len(rounds) != *repeats {
			b.Fatalf("%s lacks some rounds:\n%s", command, output)
		}
		slices.Sort(rounds)
		medians[i] = rounds[*repeats/2]
	}
	return medians
}

// BenchmarkHPCC prints what the HPC Challenge measures of the network, without a plan and with one.
func BenchmarkHPCC(b *testing.B) {
	testenv.Program(b, "hpcc", "hpcc")
	// It sends far more than exchange does, so it gets faster rails.
	g := boot(b, "CORES=2", "RATE=40mbit")
	g.use(b, openMPI5)
	testenv.Must(b, exec.Command("gcc", "-shared", "-fPIC", "-o", filepath.Join(g.share, "yield.so"), "rdma/yield.c").Run())
	g.run(b, "sed 's/^1000 /320 /' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt")
	// Debian builds it with Open MPI 4, whose interface 5 keeps.
	program := "LD_PRELOAD=/share/yield.so LD_LIBRARY_PATH=" + openMPI5.path(b, "lib") + " hpcc"
	// Its section on latency does not end within minutes of emulation, so the job is ended there.
	const (
		awaitSections = "& until grep -qs 'Begin of LatencyBandwidth' hpccoutf.txt; do sleep 2; done; kill $!; wait; "
		printResults  = "grep -E -A1 'Begin of (MPI|PTRANS)|^WALL|Gflop/s: |per second \\[GUP/s\\]|Real time used' hpccoutf.txt; rm hpccoutf.txt"
	)
	for _, run := range [][2]string{{"alone", openMPI5.alone(2, program)}, {"planned", openMPI5.planned(2, program)}} {
		b.Run(run[0], func(b *testing.B) { fmt.Println(g.run(b, run[1]+awaitSections+printResults)) })
	}
	reportLoad(b)
}

func reportLoad(b *testing.B) {
	load, _ := os.ReadFile("/proc/loadavg")
	if average, err := strconv.ParseFloat(strings.SplitN(string(load), " ", 2)[0], 64); err == nil {
		b.ReportMetric(average, "load")
	}
}
