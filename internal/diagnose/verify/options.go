package verify

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/dialect"
)

// dialectOf returns nil for a program that is no launcher. isHydra is asked only of names that both families use.
func dialectOf(program string, isHydra func(string) bool) *dialect.Dialect {
	// Debian and others add the library, as in mpirun.openmpi and mpiexec-mpich-mp. Any other
	// suffix may be a job script's, which would run the job each time that it was given the reader.
	name, suffix, _ := strings.Cut(strings.ReplaceAll(filepath.Base(program), "-", "."), ".")
	namesLibrary := slices.ContainsFunc([]string{"openmpi", "mpich", "mvapich", "hydra"}, func(library string) bool { return strings.HasPrefix(suffix, library) })
	switch {
	case suffix != "" && !namesLibrary, filepath.Ext(program) == ".sh":
		return nil
	case name == "srun":
		return dialect.Srun
	case !slices.Contains([]string{"mpirun", "mpiexec", "orterun", "prterun"}, name):
		return nil
	}
	return dialect.OfMpirun(isHydra(program))
}

// IsLauncher reports whether a program is one that starts jobs.
func IsLauncher(program string) bool {
	return dialectOf(program, func(string) bool { return false }) != nil
}

func listed(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

// leadingOptions splits off the options that words start with.
func leadingOptions(d *dialect.Dialect, words []string) (options []dialect.Option, rest []string) {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		if words[0] == "--" {
			return options, words[1:]
		}
		option, _ := d.First(words)
		options, words = append(options, option), words[len(option):]
	}
	return options, words
}

// forScript returns the words of the options that a hostscript is to be started with. Others
// would redirect or mark its output, or let it overwrite the job's files.
func forScript(d *dialect.Dialect, options []dialect.Option) []string {
	return slices.Concat(slices.DeleteFunc(slices.Clone(options), func(o dialect.Option) bool { return d.ShapesOutput(o) || d.Is(o, "multi-prog") })...)
}

// ScriptOptions returns those of a launcher's options that a hostscript is to be started with too.
func ScriptOptions(launcher string, isHydra bool, words []string) []string {
	d := cmp.Or(dialectOf(launcher, func(string) bool { return isHydra }), dialect.OfMpirun(isHydra))
	return forScript(d, d.Split(words))
}
