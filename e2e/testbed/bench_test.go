//go:build linux

package testbed

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// railMbit is low enough that a busy machine still fills every rail.
	railMbit = 3
	// bytesPerRail is about what a rail carries in each direction of a round, if all are used.
	bytesPerRail = 256 << 10
)

var repeats = flag.Int("repeats", 3, "how often BenchmarkRails runs each round")

// job is the ranks of each of the two nodes, bound to cores.
type job struct {
	ranks int
	mapBy mapping.Object
}

func onSocket0(ranks int) job    { return job{ranks: ranks, mapBy: mapping.Core} }
func onAllSockets(ranks int) job { return job{ranks: ranks, mapBy: mapping.Socket} }

func (j job) String() string {
	if j.mapBy == mapping.Socket {
		return fmt.Sprintf("%d over the sockets", j.ranks)
	}
	return fmt.Sprintf("%d on socket 0", j.ranks)
}

// flags are the same for mpirun and railyard.
func (j job) flags() string {
	return fmt.Sprintf("-H node0:%d,node1:%[1]d --map-by %s --bind-to core", j.ranks, j.mapBy)
}

// round is one kind of traffic, in the words of exchange.
type round struct {
	pattern string
	bytes   int
}

const small, large = 2 << 10, 64 << 10

var rounds = []round{{"pairs", small}, {"pairs", large}, {"all", small}, {"all", large}}

// BenchmarkRails prints a Markdown table of each library's own choice of rails beside railyard's.
func BenchmarkRails(b *testing.B) {
	var table strings.Builder
	table.WriteString("| rails | ranks per node | library |")
	for _, r := range rounds {
		fmt.Fprintf(&table, " %s, %d KiB |", r.pattern, r.bytes>>10)
	}
	table.WriteString("\n" + strings.Repeat("|---", 3+len(rounds)) + "|\n")
	defer fmt.Print("\n", &table)
	for _, machine := range []struct {
		name     string
		settings []string
		jobs     []job
	}{
		{"2", []string{"RAILS=0 1", "CORES=5"}, []job{
			onSocket0(1), onSocket0(2), onSocket0(3), onSocket0(4), onSocket0(5), onAllSockets(3), onAllSockets(4),
		}},
		{"4", []string{"RAILS=0 1 2 3", "CORES=4"}, []job{onSocket0(4), onAllSockets(4)}},
		{"2 planes", []string{"RAILS=0 1", "CORES=4", "PLANES=1"}, []job{onSocket0(2)}},
	} {
		b.Run(machine.name, func(b *testing.B) {
			g := boot(b, append(machine.settings, fmt.Sprintf("RATE=%dmbit", railMbit))...)
			// Unlike an hwloc export, a capture has the subnets that tell planes apart.
			g.run(b, "railyard capture /run/captured; cp -r /run/captured /share")
			captured, err := sysfs.Read(filepath.Join(g.share, "captured"))
			testenv.Must(b, err)
			for _, j := range machine.jobs {
				for _, l := range libraries {
					b.Run(j.String()+"/"+l.name, func(b *testing.B) { g.compare(b, &table, machine.name, captured.Node, j, l) })
				}
			}
		})
	}
}

// compare adds a row, and reports the machine's load, which the figures depend on.
func (g *guests) compare(b *testing.B, table io.Writer, machine string, node *topology.Node, j job, l library) {
	program := j.program(len(node.Ports()))
	run := fmt.Sprintf("railyard run %s --launcher-args '%s'", j.flags(), l.options)
	// The job runs on the default plan, and is predicted for the emulator, where crossing sockets is free.
	plan, emulated := j.plan(b, node, 0), j.plan(b, node, 1)
	byDefault := g.measure(b, fmt.Sprintf("mpirun %s %s %s", j.flags(), l.options, program))
	planned := g.measure(b, run+" -- "+program)
	fmt.Fprintf(table, "| %s | %s | %s |", machine, j, l.name)
	for _, r := range rounds {
		predicted := predict(emulated, l.uses(r, plan, portsOf(plan))) / predict(emulated, l.uses(r, plan, nil))
		fmt.Fprintf(table, " %.1f: **%.2f** (%.2f) |", byDefault[r], planned[r]/byDefault[r], predicted)
	}
	fmt.Fprintln(table)
	load, _ := os.ReadFile("/proc/loadavg")
	if average, err := strconv.ParseFloat(strings.SplitN(string(load), " ", 2)[0], 64); err == nil {
		b.ReportMetric(average, "load")
	}
}

// program returns the exchange that goes through all rounds several times.
func (j job) program(rails int) string {
	words := "exchange"
	for _, r := range slices.Repeat(rounds, *repeats) {
		streams := j.ranks
		if r.pattern == "all" {
			streams *= j.ranks
		}
		words += fmt.Sprintf(" %s %d %d", r.pattern, r.bytes, max(1, rails*bytesPerRail/streams/r.bytes))
	}
	return words
}

// measure returns the median Mbit/s of each round.
func (g *guests) measure(b *testing.B, command string) map[round]float64 {
	output := g.run(b, command)
	results := map[round][]float64{}
	for _, match := range regexp.MustCompile(`pattern=(\w+) bytes=(\d+) .* mbit=(\S+) data=ok`).FindAllStringSubmatch(output, -1) {
		bytes, _ := strconv.Atoi(match[2])
		mbit, _ := strconv.ParseFloat(match[3], 64)
		results[round{match[1], bytes}] = append(results[round{match[1], bytes}], mbit)
	}
	medians := map[round]float64{}
	for _, r := range rounds {
		if len(results[r]) != *repeats {
			b.Fatalf("%s lacks some rounds:\n%s", command, output)
		}
		medians[r] = slices.Sorted(slices.Values(results[r]))[*repeats/2]
	}
	return medians
}

func (j job) plan(b *testing.B, node *topology.Node, remoteFactor float64) *placement.Plan {
	plan, err := placement.Solve(b.Context(), placement.Job{
		Hosts:   []mapping.Host{{Name: "node0", Slots: j.ranks}, {Name: "node1", Slots: j.ranks}},
		Mapping: mapping.Spec{MapBy: mapping.MapBy{Object: j.mapBy}, BindTo: mapping.BindTo{Object: mapping.Core}},
		Options: placement.Options{RemoteFactor: remoteFactor},
	}, []*topology.Node{node, node})
	testenv.Must(b, err)
	return plan
}

func portsOf(plan *placement.Plan) (ports [][]int) {
	for _, seat := range plan.Layouts[0].Seats {
		ports = append(ports, seat.Ports)
	}
	return ports
}

func predict(plan *placement.Plan, ports [][]int) float64 {
	return plan.Predict(&plan.Layouts[0], ports).Relative
}

// uses returns the ports that the library drives for each rank, of those that it is given, or of all if given is nil.
// Debian's openib drives all. UCX takes the nearest for small messages and, unless told of more, two for large ones.
func (l library) uses(r round, plan *placement.Plan, given [][]int) (ports [][]int) {
	for i, seat := range plan.Layouts[0].Seats {
		var mine []int
		for p := range seat.Verdicts {
			if given == nil || slices.Contains(given[i], p) {
				mine = append(mine, p)
			}
		}
		slices.SortStableFunc(mine, func(p, q int) int { return cmp.Compare(seat.Verdicts[p].Distance, seat.Verdicts[q].Distance) })
		switch {
		case l == ucx && r.bytes == small:
			mine = mine[:1]
		case l == ucx && given == nil:
			mine = mine[:2]
		}
		ports = append(ports, mine)
	}
	return ports
}
