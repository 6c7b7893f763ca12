package launch

import (
	"bufio"
	"iter"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxLine is the longest single argument that Linux passes on, and so the longest line for sh -c.
const maxLine = 128<<10 - 1

// line is a launcher's command with a context for each rank.
type line struct {
	// options go once, after the launcher's name.
	options []string
	// opening returns the launcher's options for one rank.
	opening func(placement.Rank) []string
	// launcherBinds is set when the ranks need no taskset.
	launcherBinds bool
}

// contexts yields the words of each rank's context, spelled for sh or as they are.
func (l *launch) contexts(form line, forShell bool) iter.Seq[[]string] {
	assign, spell := Variable.String, slices.Clone[[]string]
	if forShell {
		assign, spell = Variable.assignment, func(words []string) []string { return []string{Join(words)} }
	}
	wrapper := perSeat(func(rank placement.Rank) []string {
		return l.wrapper(rank, !form.launcherBinds && confined(rank.Layout, rank.Seat), assign)
	})
	programs := make([][]string, len(l.Programs))
	for i, program := range l.Programs {
		programs[i] = spell(program.shielded())
	}
	return func(yield func([]string) bool) {
		for rank, program := range l.ranks() {
			if !yield(slices.Concat(spell(form.opening(rank)), wrapper(rank), programs[program])) {
				return
			}
		}
	}
}

func (l *launch) writeLine(out *bufio.Writer, hydra bool) error {
	launcher, shape, instead := "mpirun", l.openMPILine, "--format appfile or 'railyard run'"
	if hydra {
		launcher, shape, instead = "mpiexec", l.hydraLine, "'railyard run'"
	}
	tooLong := fault.TooLarge.Errorf("the line for %d ranks would pass 128 KiB, the most that a shell can be handed; use %s", l.Plan.Size(), instead)
	form, err := shape()
	if err != nil {
		return err
	}
	var text strings.Builder
	text.WriteString(Join(append([]string{launcher}, form.options...)))
	separator := " \\\n  "
	for context := range l.contexts(form, true) {
		text.WriteString(separator + strings.Join(context, " "))
		separator = " : \\\n  "
		if text.Len() >= maxLine {
			return tooLong
		}
	}
	out.WriteString(text.String() + "\n")
	return nil
}

// arguments returns the line as a launcher's arguments, or nil when it is too long.
func (l *launch) arguments(form line) []string {
	words, size := slices.Clone(form.options), length(form.options)
	for context := range l.contexts(form, false) {
		words = append(append(words, context...), ":")
		if size += length(context); size > maxLine {
			return nil
		}
	}
	return words[:len(words)-1]
}

// length counts the bytes of words and of a separator after each.
func length(words []string) int {
	size := len(words)
	for _, word := range words {
		size += len(word)
	}
	return size
}
