package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jaypipes/ghw"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// oneNode sets a whole plan beside hwloc-calc's answer for one device, and for each.
func (r *rig) oneNode() error {
	calc, err := rival("hwloc-calc", "hwloc")
	if err != nil {
		return err
	}
	files, _ := filepath.Glob(filepath.Join(r.topologies, "*.xml"))
	var release, plain, script []pair
	for _, file := range files {
		queries := r.answeredQueries(calc, file)
		if len(queries) == 0 {
			continue
		}
		sides := []side{r.process(r.railyard, "plan", "--topology", file).run, r.process(r.plain, "plan", "--topology", file).run, queries[0]}
		if len(queries) > 1 {
			sides = append(sides, inSequence(queries))
		}
		times, err := r.briefly().inTurn(sides...)
		if err != nil {
			return err
		}
		release, plain = append(release, pair{times[0], times[2]}), append(plain, pair{times[1], times[2]})
		if len(queries) > 1 {
			script = append(script, pair{times[0], times[3]})
		}
	}
	if len(release) == 0 {
		return fmt.Errorf("hwloc-calc places no RDMA device of any export in %s", r.topologies)
	}
	bySpeedup := func(a, b pair) int { return cmp.Compare(a.speedup(), b.speedup()) }
	const query = "`hwloc-calc -i FILE os=DEV -I numa`"
	r.faster(fmt.Sprintf("`plan --topology FILE`, mean of %d files", len(release)), query, geometricMean(release), 1.6)
	r.faster("the worst of those files", "the same", slices.MinFunc(release, bySpeedup), 1)
	r.faster("the mean after a bare `go build`", "the same", geometricMean(plain), 1)
	r.faster("the worst file after a bare `go build`", "the same", slices.MinFunc(plain, bySpeedup), 1)
	if len(script) > 0 {
		r.faster(fmt.Sprintf("mean of the %d files with several devices", len(script)), "that query for each device", geometricMean(script), 3)
	}
	return nil
}

// answeredQueries has a query for each device that hwloc-calc can place. An older hwloc reads no newer file.
func (r *rig) answeredQueries(calc, file string) (queries []side) {
	machine, err := readExport(file)
	if err != nil {
		return nil
	}
	devices := map[string]bool{}
	for _, port := range machine.Node.Ports() {
		devices[port.Device] = true
	}
	for _, device := range slices.Sorted(maps.Keys(devices)) {
		query := r.process(calc, "-i", file, "os="+device, "-I", "numa")
		if answer, err := query.output(); err == nil && strings.TrimSpace(answer) != "" {
			queries = append(queries, query.run)
		}
	}
	return queries
}

func readExport(file string) (*topology.Machine, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return hwloc.Parse(data)
}

func inSequence(steps []side) side {
	return func() error {
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}
}

// liveShow reads this machine.
func (r *rig) liveShow() error {
	times, err := r.briefly().inTurn(
		func() error { return errorOf(sysfs.Read("/")) },
		func() error { return errorOf(ghw.Topology(r.ctx, ghw.WithDisableWarnings())) },
	)
	if err != nil {
		return err
	}
	r.faster("reading this machine, in process", "ghw's `Topology`", pair{times[0], times[1]}, 2)

	lstopo, err := rival("lstopo-no-graphics", "hwloc")
	if err != nil {
		return err
	}
	if times, err = r.inTurn(r.process(r.railyard, "show").run, r.process(lstopo, "--of", "xml").run); err != nil {
		return err
	}
	r.faster("`show` of this machine", "`lstopo --of xml`", pair{times[0], times[1]}, 3)
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// worstNode plans a node whose cards are of two speeds and spread unevenly, which leaves the most to search.
func (r *rig) worstNode() error {
	const ranks = 1024
	node := machines.New(6, 4, 43)
	for card := range 32 {
		machines.AddCard(node, card*5%20, 2, []topology.Speed{machines.Gen4x16, machines.Gen3x16}[card%2])
	}
	for _, policy := range []placement.Policy{placement.Auto, placement.Local, placement.Nearest} {
		solve := func(ranks int) side {
			job := placement.Job{
				Hosts:   []mapping.Host{{Name: "n1"}},
				Mapping: mapping.Spec{Ranks: ranks, MapBy: mapping.MapBy{Object: mapping.NUMA}, BindTo: mapping.BindTo{Object: mapping.Core}},
				Options: placement.Options{Policy: policy},
			}
			return func() error { return errorOf(placement.Solve(r.ctx, job, []*topology.Node{node})) }
		}
		times, err := r.inTurn(solve(ranks), solve(ranks/10))
		if err != nil {
			return err
		}
		r.within(fmt.Sprintf("24 NUMA nodes, 32 cards, %s ranks, `%s`", count(ranks), policy), "a tenth of the ranks", pair{times[0], times[1]}, 12)
	}
	return nil
}
