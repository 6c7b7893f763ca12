// Package launch writes a plan as the text that a launcher needs to give each
// rank its host, CPUs and ports. It starts nothing and reads nothing.
//
// The launchers' own ways to give ranks different settings fail silently, or
// differ between versions. So each rank is started through env and taskset,
// which behave alike everywhere, and what a format cannot carry is refused
// before anything is written.
package launch

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// Format is a kind of launcher text.
type Format string

// The formats.
const (
	// Mpirun is a command line for sh, in the syntax of the library's own mpirun.
	Mpirun Format = "mpirun"
	// Appfile is a file for Open MPI's mpirun --app.
	Appfile Format = "appfile"
	// Rankfile is an Open MPI rankfile, which holds hosts and CPUs but no ports.
	Rankfile Format = "rankfile"
	// Hydra is a command line for the mpiexec of MPICH, MVAPICH and Intel MPI.
	Hydra Format = "hydra"
	// Srun is a file for srun --multi-prog.
	Srun Format = "srun"
	// Env is a line of shell assignments for each rank.
	Env Format = "env"
	// Exec is the packed plan that railyard exec looks ranks up in.
	Exec Format = "exec"
)

// Formats lists every format.
func Formats() []Format { return []Format{Mpirun, Appfile, Rankfile, Hydra, Srun, Env, Exec} }

// Job is a plan and what to start with it. Only Plan is required.
type Job struct {
	Plan *placement.Plan
	Settings
	// Programs take the ranks in order. The default is ./a.out.
	Programs []Program
	// Options are the user's own options for the launcher, as words.
	Options []string
	// Rankfile makes an Open MPI line bind through this file in place of
	// taskset. The caller writes it, in the format Rankfile.
	Rankfile string
	// HasCPUsPerTask is set inside a Slurm job that asked for --cpus-per-task, which srun may inherit.
	HasCPUsPerTask bool
}

// Write writes the job in a format. When it refuses, it has written nothing.
func Write(w io.Writer, format Format, job Job) error {
	l, err := prepare(job)
	if err != nil {
		return err
	}
	if err := l.fits(format); err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	if err := l.write(out, format); err != nil {
		return err
	}
	return out.Flush()
}

// write leaves errors of out for Flush to report.
func (l *launch) write(out *bufio.Writer, format Format) error {
	switch format {
	case Mpirun, Hydra:
		return l.writeLine(out, format == Hydra || l.Library.UsesHydra())
	case Appfile:
		return l.writeAppfile(out)
	case Rankfile:
		return l.writeRankfile(out)
	case Srun:
		return l.writeMultiProg(out)
	case Env:
		l.writeEnv(out)
		return nil
	case Exec:
		packed, err := l.pack(false)
		out.WriteString(packed + "\n")
		return err
	}
	return fault.Invalid.Errorf("there is no launch format %q", format)
}

// fits refuses a format that is not the library's, or has no place for part of the job.
func (l *launch) fits(format Format) error {
	hydra := l.Library.UsesHydra()
	switch {
	case hydra && (format == Appfile || format == Rankfile):
		return fault.Invalid.Errorf("only Open MPI reads the format %s; use --format hydra for %s", format, l.Library)
	case !hydra && format == Hydra:
		return fault.Invalid.Errorf("Open MPI does not start through hydra; use --format mpirun, or name another library with --mpi")
	case l.Rankfile != "" && (hydra || format != Mpirun):
		return fault.Invalid.Errorf("--rankfile binds the ranks of an Open MPI line; use it with --format mpirun, or drop it")
	case len(l.Options) > 0 && !slices.Contains([]Format{Mpirun, Hydra, Appfile}, format):
		return fault.Invalid.Errorf("the format %s has no place for launcher options; give them to the launcher itself", format)
	}
	return nil
}

// launch is a checked job.
type launch struct {
	Job
	environment *Environment
}

func prepare(job Job) (*launch, error) {
	job.UCXTransports = cmp.Or(job.valueOnLine("UCX_TLS"), job.UCXTransports)
	environment, err := NewEnvironment(job.Plan, job.Settings)
	if err != nil {
		return nil, err
	}
	job.Programs, err = shareRanks(job.Programs, job.Plan.Size())
	return &launch{Job: job, environment: environment}, err
}

// valueOnLine returns what the job's own words set a variable to, as -x NAME=value,
// -genv NAME value and env NAME=value do.
func (j Job) valueOnLine(name string) (value string) {
	words := slices.Clone(j.Options)
	for _, program := range j.Programs {
		words = append(words, program.Args...)
	}
	for i, word := range words {
		if assigned, ok := strings.CutPrefix(word, name+"="); ok {
			value = assigned
		} else if i >= 2 && words[i-1] == name && (words[i-2] == "-genv" || words[i-2] == "-env") {
			value = word
		}
	}
	return value
}

// variables returns what a rank gets when railyard also places it.
func (l *launch) variables(layout *placement.Layout, seat *placement.Seat) []Variable {
	variables := l.environment.For(layout, seat)
	switch {
	case l.Library.Family == MVAPICH:
		// It would bind the rank anew in MPI_Init.
		variables = append(variables, set(mvapichPrefix(l.Library)+"ENABLE_AFFINITY", "0"))
	case !l.Library.UsesHydra() && len(layout.Seats) > layout.CPUs.Len():
		// The line claims a slot for each rank, so Open MPI cannot see that they share CPUs, and would let them spin.
		variables = append(variables, set("OMPI_MCA_mpi_yield_when_idle", "1"))
	}
	given := func(name string) bool { return setsParameter(l.Options, name) }
	return slices.DeleteFunc(variables, func(v Variable) bool {
		return given(v.Name) || v.leavesOb1() && slices.ContainsFunc(choicesOfOb1(), given)
	})
}

// confined reports whether a rank may use fewer CPUs than its host would give it.
func confined(layout *placement.Layout, seat *placement.Seat) bool {
	return seat.Bound || !seat.CPUs.Covers(mapping.Visible(layout.Node, cpuset.Set{}))
}

// wrapper returns the words that go before a rank's program. spell writes one variable.
func (l *launch) wrapper(rank placement.Rank, bind bool, spell func(Variable) string) []string {
	var words []string
	if variables := l.variables(rank.Layout, rank.Seat); len(variables) > 0 {
		words = append(words, "env")
		for _, variable := range variables {
			words = append(words, spell(variable))
		}
	}
	// env would take a program with = in its path for one more variable.
	if bind || slices.ContainsFunc(l.Programs, func(p Program) bool { return strings.Contains(p.Args[0], "=") }) {
		words = append(words, "taskset", "-c", rank.CPUs.String())
	}
	return words
}

// perSeat calls render once for each seat, which the ranks of like hosts share.
func perSeat[T any](render func(placement.Rank) T) func(placement.Rank) T {
	done := map[*placement.Layout][]T{}
	var layout *placement.Layout
	var values []T
	return func(rank placement.Rank) T {
		if rank.Layout != layout {
			layout, values = rank.Layout, done[rank.Layout]
			for local := len(values); local < len(layout.Seats); local++ {
				values = append(values, render(placement.Rank{Local: local, Layout: layout, Seat: &layout.Seats[local]}))
			}
			done[layout] = values
		}
		return values[rank.Local]
	}
}

// eachSeat yields a rank for every seat of every layout. Its Number and Host are not set.
func (l *launch) eachSeat(yield func(placement.Rank) bool) {
	for i := range l.Plan.Layouts {
		layout := &l.Plan.Layouts[i]
		for local := range layout.Seats {
			if !yield(placement.Rank{Local: local, Layout: layout, Seat: &layout.Seats[local]}) {
				return
			}
		}
	}
}

func (l *launch) anySeat(test func(placement.Rank) bool) bool {
	for rank := range l.eachSeat {
		if test(rank) {
			return true
		}
	}
	return false
}
