package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// planOneNode sets a whole plan beside hwloc-calc's answer to where one device is.
func (b *bench) planOneNode() {
	files, _ := filepath.Glob(filepath.Join(b.topologies, "*.xml"))
	type times struct{ ours, theirs time.Duration }
	var all []times
	for _, file := range files {
		machine := b.readExport(file)
		if len(machine.Node.Ports()) == 0 {
			continue
		}
		query := b.process("hwloc-calc", "-i", file, "os="+machine.Node.Ports()[0].Device, "-I", "numa")
		// An older hwloc reads no newer file.
		if query.expect(`(?m)^[0-9,]+$`) != nil {
			continue
		}
		took := medians(b.rounds, b.process(b.railyard, "plan", "--topology", file).run, query.run)
		all = append(all, times{took[0], took[1]})
	}
	if len(all) == 0 {
		b.Fatal("hwloc-calc is missing, or places no RDMA device of any export in ", b.topologies)
	}
	slices.SortFunc(all, func(x, y times) int {
		return cmp.Compare(x.ours.Seconds()/x.theirs.Seconds(), y.ours.Seconds()/y.theirs.Seconds())
	})
	middle, worst := all[len(all)/2], all[len(all)-1]
	b.compare(fmt.Sprintf("`plan` of one node: the median of %d exports", len(all)), middle.ours, "`hwloc-calc` placing one device", middle.theirs)
	b.compare("the export on which railyard does worst", worst.ours, "the same", worst.theirs)
}

func (b *bench) readExport(file string) *topology.Machine {
	data, err := os.ReadFile(file)
	b.must(err)
	machine, err := hwloc.Parse(data)
	b.must(err)
	return machine
}
