package launch

import (
	"bufio"
	"fmt"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// writeRankfile writes the slots in hwloc's logical numbers, which every version of mpirun reads alike.
func (l *launch) writeRankfile(out *bufio.Writer) error {
	threads, numbering := l.countsThreads(), numberings()
	if threads {
		out.WriteString("# The slots are hardware threads: give mpirun --use-hwthread-cpus.\n")
	}
	l.writeRanks(out, perSeat(func(rank placement.Rank) string {
		return " slot=" + numbering(rank.Layout).Slots(rank.CPUs, threads) + "\n"
	}))
	return nil
}

// writeRanks writes a rankfile's lines, each of which ends as slots says.
func (l *launch) writeRanks(out *bufio.Writer, slots func(placement.Rank) string) {
	for rank := range l.Plan.Ranks() {
		fmt.Fprintf(out, "rank %d=%s%s", rank.Number, rank.Host, slots(rank))
	}
}

// countsThreads reports whether some rank has part of a core, which core numbers cannot express.
func (l *launch) countsThreads() bool {
	numbering := numberings()
	return l.anySeat(func(rank placement.Rank) bool { return numbering(rank.Layout).NeedsThreads(rank.CPUs) })
}

// numberings numbers each layout once.
func numberings() func(*placement.Layout) *mapping.Numbering {
	done := map[*placement.Layout]*mapping.Numbering{}
	return func(layout *placement.Layout) *mapping.Numbering {
		if done[layout] == nil {
			done[layout] = mapping.NewNumbering(layout.Node, layout.Node.Allowed)
		}
		return done[layout]
	}
}
