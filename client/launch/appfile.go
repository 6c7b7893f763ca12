package launch

import (
	"bufio"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

const useALine = "use --format mpirun or 'railyard run', which carry anything"

// writeAppfile writes no comment and no blank line, which crash Open MPI 5.
// Every rank goes through taskset, as mpirun binds by itself unless told not to.
func (l *launch) writeAppfile(out *bufio.Writer) error {
	if len(l.global) > 0 {
		return fault.Invalid.Errorf("an appfile cannot carry %s, which holds for the whole job; give it to mpirun before --app", l.global[0])
	}
	// Open MPI 5 refuses more ranks than cores while it binds them, and takes no --bind-to in an appfile.
	first := when(l.Library.From(5) && l.crowded(), "--prtemca hwloc_default_binding_policy none ")
	wrapper := perSeat(l.seats, func(rank placement.Rank) string {
		return " " + strings.Join(slices.Concat(l.local, l.wrapper(rank, true, Variable.String)), " ") + " "
	})
	programs := make([]string, len(l.Programs))
	for i, program := range l.Programs {
		if err := checkAppfileWords(slices.Concat(l.local, program.Args)); err != nil {
			return err
		}
		programs[i] = strings.Join(program.Args, " ") + "\n"
	}
	start := func(rank placement.Rank) string {
		return "-np 1 " + when(rank.Number == 0, first) + "-H " + l.hostSlots(rank)
	}

	limit := 1023
	if l.Library.Before(5) && !l.Library.Before(3) {
		limit = 8114
	}
	longestHost := slices.MaxFunc(l.Plan.Hosts, func(a, b mapping.Placement) int { return len(a.Host) - len(b.Host) }).Host
	longestProgram := slices.MaxFunc(programs, func(a, b string) int { return len(a) - len(b) })
	for _, rank := range l.seats {
		rank.Host = longestHost
		if size := len(start(rank)) + len(wrapper[rank.Seat]) + len(longestProgram); size > limit {
			return fault.TooLarge.Errorf("the appfile needs lines of up to %d bytes, and %s reads %d; %s", size, l.Library, limit, useALine)
		}
	}
	for rank, program := range l.ranks() {
		out.WriteString(start(rank) + wrapper[rank.Seat] + programs[program])
	}
	return nil
}

// crowded reports whether a host has more ranks than cores.
func (l *launch) crowded() bool {
	return slices.ContainsFunc(l.Plan.Layouts, func(layout placement.Layout) bool {
		return len(layout.Seats) > layout.Node.CoresIn(layout.CPUs)
	})
}

// checkAppfileWords refuses what some version of mpirun would split, cut or act on. An appfile has no quoting.
func checkAppfileWords(words []string) error {
	for _, word := range words {
		var why string
		switch {
		case word == "":
			why = "it has no way to write an empty word"
		case strings.ContainsAny(word, " \t\n\v\f\r"):
			why = "it has no way to quote white space"
		case strings.Contains(word, "#") || strings.Contains(word, "//"):
			why = "mpirun takes # and // for the start of a comment"
		case launcherReads(word):
			why = "mpirun would take it for its own"
		default:
			continue
		}
		return fault.Unsatisfiable.Errorf("an appfile cannot carry the argument %.60q: %s; %s", word, why, useALine)
	}
	return nil
}
