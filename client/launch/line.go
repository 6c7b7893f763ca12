package launch

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxLine is the longest single argument that Linux passes on, and so the longest line for sh -c.
const maxLine = 128<<10 - 1

// lineOptions returns the options that place the ranks of a line with a context for each: those
// that go once, and those that open a rank's context. Only a rankfile binds; otherwise taskset does.
func (l *launch) lineOptions() (global []string, opening func(placement.Rank) []string, err error) {
	switch {
	case l.Library.Family == IntelMPI:
		return nil, func(rank placement.Rank) []string { return []string{"-n", "1", "-host", rank.Host} }, nil
	case l.Library.UsesHydra():
		return []string{"-hosts", strings.Join(l.hostRuns(), ",")}, func(placement.Rank) []string { return []string{"-n", "1"} }, nil
	case l.Rankfile != "":
		global, err = l.rankfileOptions()
	default:
		// Inside an allocation, -H cannot raise a host's slots.
		global = strings.Fields("--bind-to none" + when(l.Plan.Mapping.MapBy.Oversubscribe, " --oversubscribe"))
	}
	return global, func(rank placement.Rank) []string { return []string{"-np", "1", "-H", l.hostSlots(rank)} }, err
}

// line returns the launcher's arguments with a context for each rank, or nil when they are too long.
// For a shell they are quoted, and each context starts a line.
func (l *launch) line(forShell bool) ([]string, error) {
	global, opening, err := l.lineOptions()
	if err != nil {
		return nil, err
	}
	assign, spell, lineBreak := Variable.String, slices.Clone[[]string], []string{}
	if forShell {
		assign, spell, lineBreak = Variable.assignment, func(words []string) []string { return lists.Map(words, Quote) }, []string{"\\\n "}
	}
	rankfileBinds := l.Rankfile != "" && !l.Library.UsesHydra()
	wrapper := perSeat(l.seats, func(rank placement.Rank) []string { return l.wrapper(rank, confined(rank) && !rankfileBinds, assign) })
	programs := lists.Map(l.Programs, func(program Program) []string { return spell(program.shielded()) })
	words := spell(slices.Concat(l.global, global))
	size := len("mpiexec") + length(words)
	for rank, program := range l.ranks() {
		context := slices.Concat(lineBreak, spell(append(opening(rank), l.local...)), wrapper[rank.Seat], programs[program], []string{":"})
		if words, size = append(words, context...), size+length(context); size > maxLine {
			return nil, nil
		}
	}
	return words[:len(words)-1], nil
}

func (l *launch) shellLine() (string, error) {
	launcher, instead := "mpirun", "--format appfile or 'railyard run'"
	if l.Library.UsesHydra() {
		launcher, instead = "mpiexec", "'railyard run'"
	}
	words, err := l.line(true)
	if words == nil && err == nil {
		err = fault.TooLarge.Errorf("the line for %d ranks would pass 128 KiB, the most that a shell can be handed; use %s", l.Plan.Size(), instead)
	}
	return launcher + " " + strings.Join(words, " ") + "\n", err
}

// length counts the bytes of words and of a separator after each.
func length(words []string) int {
	size := len(words)
	for _, word := range words {
		size += len(word)
	}
	return size
}
