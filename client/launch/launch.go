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

	"github.com/railyard-hpc/railyard/internal/lists"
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
	if err := job.fits(format); err != nil {
		return err
	}
	l, err := prepareFor(job, false)
	if err != nil {
		return err
	}
	// The formats that have a limit come back as text. The others are streamed, and Flush reports their errors.
	var text string
	out := bufio.NewWriterSize(w, 64<<10)
	switch format {
	case Mpirun, Hydra:
		text, err = l.shellLine()
	case Srun:
		text, err = l.multiProg()
	case Exec:
		text, err = l.pack(false)
		text += "\n"
	case Appfile:
		err = l.writeAppfile(out)
	case Rankfile:
		l.writeRankfile(out)
	case Env:
		l.writeEnv(out)
	default:
		err = fault.Invalid.Errorf("there is no launch format %q", format)
	}
	if err != nil {
		return err
	}
	out.WriteString(text)
	return out.Flush()
}

// fits refuses a format that is not the library's, or has no place for part of the job.
func (j Job) fits(format Format) error {
	hydra := j.Library.UsesHydra()
	switch {
	case hydra && (format == Appfile || format == Rankfile):
		return fault.Invalid.Errorf("only Open MPI reads the format %s; use --format hydra for %s", format, j.Library)
	case !hydra && format == Hydra:
		return fault.Invalid.Errorf("Open MPI does not start through hydra; use --format mpirun, or name another library with --mpi")
	case j.Rankfile != "" && (hydra || format != Mpirun):
		return fault.Invalid.Errorf("--rankfile binds the ranks of an Open MPI line; use it with --format mpirun, or drop it")
	case len(j.Options) > 0 && !slices.Contains([]Format{Mpirun, Hydra, Appfile}, format):
		return fault.Invalid.Errorf("the format %s has no place for launcher options; give them to the launcher itself", format)
	}
	return nil
}

// launch is a checked job.
type launch struct {
	Job
	environment *Environment
	// seats has a rank for every seat of every layout. Its Number and Host are not set.
	seats []placement.Rank
	sortedOptions
}

// prepare leaves the launcher's options unsorted.
func prepare(job Job) (l *launch, err error) {
	job.UCXTransports = cmp.Or(job.valueOnLine("UCX_TLS"), job.UCXTransports)
	l = &launch{Job: job}
	for i := range job.Plan.Layouts {
		layout := &job.Plan.Layouts[i]
		for local := range layout.Seats {
			l.seats = append(l.seats, placement.Rank{Local: local, Layout: layout, Seat: &layout.Seats[local]})
		}
	}
	if l.environment, err = NewEnvironment(job.Plan, job.Settings); err == nil {
		l.Programs, err = shareRanks(job.Programs, job.Plan.Size())
	}
	return l, err
}

// prepareFor prepares the job for srun, or else for the library's own launcher.
func prepareFor(job Job, srun bool) (*launch, error) {
	l, err := prepare(job)
	if err == nil {
		l.sortedOptions, err = l.sortOptions(job.Options, srun)
	}
	return l, err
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
func (l *launch) variables(rank placement.Rank) []Variable {
	variables := l.environment.For(rank.Layout, rank.Seat)
	switch {
	case l.Library.Family == MVAPICH:
		// It would bind the rank anew in MPI_Init.
		variables = append(variables, set(mvapichPrefix(l.Library)+"ENABLE_AFFINITY", "0"))
	case !l.Library.UsesHydra() && len(rank.Layout.Seats) > rank.Layout.CPUs.Len():
		// The line claims a slot for each rank, so Open MPI cannot see that they share CPUs, and would let them spin.
		variables = append(variables, set("OMPI_MCA_mpi_yield_when_idle", "1"))
	}
	given := func(name string) bool { return slices.Contains(l.given, name) }
	return slices.DeleteFunc(variables, func(v Variable) bool {
		return given(v.Name) || v.leavesOb1() && slices.ContainsFunc(choicesOfOb1(), given)
	})
}

// confined reports whether a rank may use fewer CPUs than its host would give it.
func confined(rank placement.Rank) bool {
	return rank.Bound || !rank.CPUs.Covers(mapping.Visible(rank.Layout.Node, cpuset.Set{}))
}

// wrapper returns the words that go before a rank's program. spell writes one variable.
func (l *launch) wrapper(rank placement.Rank, bind bool, spell func(Variable) string) []string {
	var words []string
	if variables := l.variables(rank); len(variables) > 0 {
		words = append([]string{"env"}, lists.Map(variables, spell)...)
	}
	// env would take a program with = in its path for one more variable.
	if bind || slices.ContainsFunc(l.Programs, func(p Program) bool { return strings.Contains(p.Args[0], "=") }) {
		words = append(words, "taskset", "-c", rank.CPUs.String())
	}
	return words
}

// perSeat calls render once for each seat, which the ranks of like hosts share.
func perSeat[T any](seats []placement.Rank, render func(placement.Rank) T) map[*placement.Seat]T {
	values := make(map[*placement.Seat]T, len(seats))
	for _, rank := range seats {
		values[rank.Seat] = render(rank)
	}
	return values
}

func (l *launch) bindsAny() bool {
	return slices.ContainsFunc(l.seats, func(rank placement.Rank) bool { return rank.Bound })
}
