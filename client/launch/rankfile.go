package launch

import (
	"fmt"
	"io"
	"slices"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// writeRankfile writes the slots in hwloc's logical numbers, which every version of mpirun reads alike.
func (l *launch) writeRankfile(out io.Writer) {
	threads, slots := l.countsThreads(), map[*placement.Seat]string{}
	for _, layout := range l.Plan.Layouts {
		numbering := mapping.NewNumbering(layout.Node, layout.Node.Allowed)
		for s := range layout.Seats {
			slots[&layout.Seats[s]] = numbering.Slots(layout.Seats[s].CPUs, threads)
		}
	}
	if threads {
		fmt.Fprintln(out, "# The slots are hardware threads: give mpirun --use-hwthread-cpus.")
	}
	for rank := range l.Plan.Ranks() {
		fmt.Fprintf(out, "rank %d=%s slot=%s\n", rank.Number, rank.Host, slots[rank.Seat])
	}
}

// countsThreads reports whether some rank has part of a core, which core numbers cannot express.
func (l *launch) countsThreads() bool {
	return slices.ContainsFunc(l.Plan.Layouts, func(layout placement.Layout) bool {
		numbering := mapping.NewNumbering(layout.Node, layout.Node.Allowed)
		return slices.ContainsFunc(layout.Seats, func(seat placement.Seat) bool { return numbering.NeedsThreads(seat.CPUs) })
	})
}
