package launch

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Program is one of a job's programs.
type Program struct {
	// Ranks is how many ranks run it. Zero, in the last program, means all that are left.
	Ranks int
	// Args starts with the program. One in the working directory is written ./a.out.
	Args []string
}

// ParseProgram reads a count, a program and its arguments, written as for sh: 2 ./ocean 'a b'.
func ParseProgram(text string) (Program, error) {
	words, err := Split(text)
	if err != nil {
		return Program{}, err
	}
	if len(words) > 1 {
		if ranks, err := strconv.ParseInt(words[0], 10, 32); err == nil && ranks > 0 {
			return Program{Ranks: int(ranks), Args: words[1:]}, nil
		}
	}
	return Program{}, fault.Invalid.Errorf("write a number of ranks and then the program, as in '2 ./ocean -v'")
}

// shareRanks returns the programs with all their counts filled in.
func shareRanks(programs []Program, size int) ([]Program, error) {
	if len(programs) == 0 {
		return []Program{{Ranks: size, Args: []string{"./a.out"}}}, nil
	}
	programs = slices.Clone(programs)
	taken := 0
	for i := range programs {
		program := &programs[i]
		if len(program.Args) == 0 || program.Args[0] == "" {
			return nil, fault.Invalid.Errorf("the program's name is empty; write it after --, as in -- ./a.out")
		}
		if name := program.Args[0]; name[0] == '-' {
			return nil, fault.Invalid.Errorf("%.60q is no program; options for the launcher go before -- or in --launcher-args, and the program comes first after --", name)
		}
		if slices.ContainsFunc(program.Args, func(word string) bool { return strings.Contains(word, "\x00") }) {
			return nil, fault.Invalid.Errorf("an argument of %.60q holds a NUL byte, which no program can be given", program.Args[0])
		}
		if program.Ranks == 0 && i == len(programs)-1 {
			program.Ranks = size - taken
		}
		if program.Ranks <= 0 {
			return nil, fault.Invalid.Errorf("none of the job's %d ranks is left for %.60q; raise --np", size, program.Args[0])
		}
		taken += program.Ranks
	}
	if taken != size {
		return nil, fault.Invalid.Errorf("the programs take %d ranks and the job has %d; make --np their sum", taken, size)
	}
	return programs, nil
}

// ranks yields every rank in order, with the position of its program.
func (l *launch) ranks() iter.Seq2[placement.Rank, int] {
	return func(yield func(placement.Rank, int) bool) {
		program, end := 0, l.Programs[0].Ranks
		for rank := range l.Plan.Ranks() {
			if rank.Number == end {
				program++
				end += l.Programs[program].Ranks
			}
			if !yield(rank, program) {
				return
			}
		}
	}
}

// launcherReads reports whether mpirun acts on a word even among a program's
// arguments: a colon starts the next program, --mca, --prtemca and the like set parameters
// for the whole job, and Open MPI 5 respells a few options wherever they stand.
func launcherReads(word string) bool {
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	return word == ":" || strings.HasPrefix(word, "-") && (strings.HasSuffix(name, "mca") ||
		slices.Contains([]string{"am", "app", "tune", "personality", "map-by", "rank-by", "bind-to", "runtime-options"}, name))
}

// shielded returns the words to give the launcher so that the program gets Args.
func (p Program) shielded() []string {
	if !slices.ContainsFunc(p.Args, launcherReads) {
		return p.Args
	}
	return []string{"sh", "-c", "exec " + Join(p.Args)}
}
