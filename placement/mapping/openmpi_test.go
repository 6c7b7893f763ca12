package mapping_test

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

var jobsPerMachine = flag.Int("openmpi.jobs", 25, "random jobs to compare with Open MPI on each machine")

func TestAgreesWithOpenMPI(t *testing.T) {
	needOpenMPI41(t)
	for _, name := range []string{"four-socket-dual-rail.xml", "eight-rail-gpu.xml"} {
		t.Run(name, func(t *testing.T) { compareRandomJobs(t, readMachine(t, testenv.Example(name))) })
	}
	for name, lstopo := range map[string][]string{
		"threads":              {"pack:2 numa:2 l3:2 core:2 pu:2(indexes=2*16:1*2)"},
		"interleaved sockets":  {"pack:2 numa:1 l3:1 core:5 pu:1(indexes=0,2,4,6,8,1,3,5,7,9)"},
		"NUMA under L3":        {"pack:2 l3:1 numa:2(indexes=0,2,1,3) core:3 pu:1"},
		"one NUMA, no L3":      {"numa:1 pack:2 core:3 pu:4"},
		"cut down by a cgroup": {"pack:3 numa:2 l3:1 core:3 pu:2", "--restrict", "0xf,0xff3fc000"},
	} {
		t.Run(name, func(t *testing.T) { compareRandomJobs(t, synthetic(t, lstopo[0], lstopo[1:]...)) })
	}
}

func TestAgreesWithOpenMPIOnRealMachines(t *testing.T) {
	needOpenMPI41(t)
	dir := filepath.Join(testenv.Topologies(t), "real")
	for _, name := range []string{"corona-v2", "sirocco-v1", "lassen-v2", "turin-h200-cgroup-v2"} {
		t.Run(name, func(t *testing.T) { compareRandomJobs(t, readMachine(t, filepath.Join(dir, name+".xml"))) })
	}
}

func TestAMissingL3CacheAgreesWithOpenMPI(t *testing.T) {
	needOpenMPI41(t)
	m := synthetic(t, "pack:2 numa:1 core:3 pu:1")
	if compare(t, m, job{np: 3, mapBy: "l3cache"}) {
		t.Error("ranks were bound to a cache that is not there")
	}
	if !compare(t, m, job{hosts: "made-up0:4,made-up1:4", np: 5, mapBy: "l3cache:span", bindTo: "core"}) {
		t.Error("ranks were not mapped by slot")
	}
}

func TestRankfilesAgreeWithOpenMPI(t *testing.T) {
	needOpenMPI41(t)
	for name, m := range map[string]machine{
		"threads":              synthetic(t, "pack:2 numa:2 l3:2 core:2 pu:2(indexes=2*16:1*2)"),
		"cut down by a cgroup": synthetic(t, "pack:3 numa:2 l3:1 core:3 pu:2", "--restrict", "0xf,0xff3fffc0"),
	} {
		var pins strings.Builder
		for rank, slots := range []string{"0", "5,7", "1-3", "1:0-2", "0:1", "1:*", "0:1;1:0", "S1:C1", "5"} {
			fmt.Fprintf(&pins, "rank %d=%s slot=%s\n", rank, thisHost(t), slots)
		}
		for _, j := range []job{{}, {np: 3}, {bindTo: "hwthread"}} {
			if j.pins = pins.String(); !compare(t, m, j) {
				t.Errorf("%s: not mapped alike with -np %d and --bind-to %q", name, j.np, j.bindTo)
			}
		}
	}
}

func compareRandomJobs(t *testing.T, m machine) {
	t.Parallel()
	seed := fnv.New64()
	seed.Write([]byte(t.Name()))
	random := rand.New(rand.NewPCG(seed.Sum64(), 0))
	agreed := 0
	for range *jobsPerMachine {
		if compare(t, m, randomJob(random, m)) {
			agreed++
		}
	}
	if agreed < *jobsPerMachine/4 {
		t.Errorf("only %d of %d jobs were mapped alike; the rest were refused", agreed, *jobsPerMachine)
	}
}

func randomJob(random *rand.Rand, m machine) job {
	visible := mapping.Visible(m.node, cpuset.Set{})
	cores := len(slices.DeleteFunc(slices.Clone(m.node.Cores), func(core cpuset.Set) bool { return !core.Intersects(visible) }))
	var j job
	var hosts []string
	slots := 0
	for i := range random.IntN(4) {
		n := []int{1 + random.IntN(6), 1 + random.IntN(cores), cores, cores + 2}[random.IntN(4)]
		hosts, slots = append(hosts, fmt.Sprintf("made-up%d:%d", i, n)), slots+n
	}
	j.hosts = strings.Join(hosts, ",")
	if hosts == nil {
		// These ranks really start.
		slots = min(cores, 20)
	}
	j.np = []int{0, 1 + random.IntN(4), 1 + random.IntN(slots), 1 + random.IntN(slots), slots, slots + 1 + random.IntN(5)}[random.IntN(6)]
	if hosts == nil && j.np == 0 && cores > slots {
		j.np = slots
	}

	randomOptions(random, &j, slots)
	// The dry run carries one host's use of its NUMA nodes over to the next, which no real launch does.
	if len(hosts) > 1 && (strings.HasPrefix(j.bindTo, "numa") || j.bindTo == "" && mayBindToNUMA(j.mapBy)) {
		j.bindTo = "core"
	}
	return j
}

func mayBindToNUMA(mapBy string) bool {
	by := must(mapping.ParseMapBy(mapBy))
	return by.PerObject > 0 || slices.Contains([]mapping.Object{mapping.Default, mapping.Slot, mapping.Node, mapping.NUMA}, by.Object)
}

func randomOptions(random *rand.Rand, j *job, slots int) {
	oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	j.mapBy = oneOf("", "slot", "node", "socket", "numa", "l3cache", "core", "hwthread")
	j.bindTo = oneOf("", "", "", "core", "core", "hwthread", "l3cache", "numa", "socket", "none")
	if j.bindTo != "" && j.bindTo != "none" && random.IntN(4) == 0 {
		j.bindTo += ":overload-allowed"
	}
	if j.mapBy == "" {
		return
	}
	by := must(mapping.ParseMapBy(j.mapBy))
	if by.Object != mapping.Slot && random.IntN(4) == 0 {
		by.PerObject = 1 + random.IntN(3)
	}
	if random.IntN(4) == 0 {
		by.CoresPerRank = 1 + random.IntN(3)
		j.np = (j.np + by.CoresPerRank - 1) / by.CoresPerRank
		j.bindTo = oneOf("", "", "core", "hwthread", "core:overload-allowed", j.bindTo)
	}
	by.Span = random.IntN(5) == 0
	by.Oversubscribe = random.IntN(4) == 0 || j.np > slots && random.IntN(4) > 0
	j.mapBy = by.String()
}

// compare reports whether both mapped the job alike, and fails the test unless both refused it.
func compare(t *testing.T, m machine, j job) bool {
	t.Helper()
	args := slices.Concat(dryRun, []string{"-H", j.hosts})
	if j.hosts == "" {
		args = slices.Clone(localRun)
		j.hosts = thisHost(t)
	}
	for _, option := range [][2]string{{"-np", strconv.Itoa(j.np)}, {"--map-by", j.mapBy}, {"--bind-to", j.bindTo}} {
		if option[1] != "" && option[1] != "0" {
			args = append(args, option[:]...)
		}
	}
	if j.pins != "" {
		file := filepath.Join(t.TempDir(), "rankfile")
		if err := os.WriteFile(file, []byte(j.pins), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "--rankfile", file)
	}
	want, output := m.mpirun(t, args)
	result, err := j.mapOn(t, nil, m.node)
	got := describe(result)
	if strings.Contains(j.mapBy, "span") && args[0] == dryRun[0] {
		// The dry run shuffles a host's ranks under :span, which a real launch does not.
		slices.Sort(got)
		slices.Sort(want)
	}
	if slices.Equal(got, want) {
		return err == nil
	}
	if !differsOnPurpose(j, want != nil) {
		if want != nil {
			output = strings.Join(want, " ")
		}
		t.Errorf("mpirun %s\n%sOpen MPI: %.400s\nrailyard: %.400s %v", strings.Join(args, " "), j.pins, strings.Join(strings.Fields(strings.Trim(output, "-")), " "), strings.Join(got, " "), err)
	}
	return false
}

// differsOnPurpose knows the differences that 'railyard plan --help' lists.
func differsOnPurpose(j job, openMPIMapped bool) bool {
	by := must(mapping.ParseMapBy(j.mapBy))
	if openMPIMapped {
		// It ignores a PE that is too wide for ppr:N:core or ppr:N:hwthread.
		return by.PerObject > 0 && by.CoresPerRank > 1 && (by.Object == mapping.Core || by.Object == mapping.HWThread)
	}
	// It starts a rank for each slot, even when the mapping holds fewer.
	return j.np == 0 && (by.PerObject > 0 || by.CoresPerRank > 0 || j.mapBy != "" && j.bindTo != "")
}

func thisHost(t *testing.T) string {
	t.Helper()
	name, _, _ := strings.Cut(must(os.Hostname()), ".")
	return name
}
