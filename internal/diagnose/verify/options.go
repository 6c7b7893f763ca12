package verify

import (
	"path/filepath"
	"slices"
	"strings"
)

// dialect is the way in which a launcher reads its options, named without their dashes.
// An option that is not listed is taken to have no value. If that is wrong the probe
// fails to start, which is safe; the opposite mistake could start the user's program.
type dialect struct {
	oneValue, twoValues string
	// output options would redirect or mark the probe's output, or let it overwrite the job's files.
	output string
	// letters is set when -abc is the option a with the value bc.
	letters bool
}

var (
	openMPI = dialect{
		oneValue: "n np c N H host hostfile machinefile default-hostfile add-host add-hostfile app rf rankfile map-by mapby " +
			"rank-by rankby bind-to bindto npernode npersocket ppr cpu-set cpu-list cpus-per-proc cpus-per-rank slot-list " +
			"x wdir wd path prefix preload-files am tune timeout stdin launch-agent tmpdir ompi-server personality " +
			"max-restarts max-vm-size runtime-options display output output-filename output-directory xml-file xterm report-pid report-uri",
		twoValues: "mca gmca omca prtemca pmixmca gpmixmca",
		output: "output output-filename output-directory xml xml-file xterm report-pid report-uri tag-output timestamp-output " +
			"merge-stderr-to-stdout",
	}
	hydra = dialect{
		oneValue: "n np f host hosts hostlist hostfile machinefile machine ppn perhost grr bind-to map-by membind binding " +
			"configfile envlist genvlist wdir gwdir path gpath iface launcher launcher-exec bootstrap bootstrap-exec rmk " +
			"localhost usize topolib demux outfile outfile-pattern errfile errfile-pattern prepend-pattern",
		twoValues: "env genv",
		output:    "outfile outfile-pattern errfile errfile-pattern prepend-pattern prepend-rank l",
	}
	srun = dialect{
		oneValue: "A account B extra-node-info c cpus-per-task C constraint D chdir e error F nodefile G gpus i input J job-name " +
			"m distribution n ntasks N nodes o output p partition q qos r relative t time w nodelist x exclude W wait " +
			"cpu-bind cpu_bind cpus-per-gpu export gpu-bind gpus-per-node gpus-per-task gres hint jobid mem mem-bind mem-per-cpu " +
			"mpi network ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket threads-per-core reservation " +
			"prolog epilog task-prolog task-epilog open-mode container-image container-mounts",
		output:  "o output e error i input l label open-mode pty prolog epilog task-prolog task-epilog",
		letters: true,
	}
)

// dialectOf returns nil for a program that is no launcher. isHydra is asked only of names that both families use.
func dialectOf(program string, isHydra func(string) bool) *dialect {
	// Debian and others add the library, as in mpirun.openmpi and mpiexec-mpich-mp. Any other
	// suffix may be a job script's, which would run the job each time that it was given the probe.
	name, suffix, _ := strings.Cut(strings.ReplaceAll(filepath.Base(program), "-", "."), ".")
	namesLibrary := slices.ContainsFunc([]string{"openmpi", "mpich", "mvapich", "hydra"}, func(library string) bool { return strings.HasPrefix(suffix, library) })
	switch {
	case suffix != "" && !namesLibrary, filepath.Ext(program) == ".sh":
		return nil
	case name == "srun":
		return &srun
	case !slices.Contains([]string{"mpirun", "mpiexec", "orterun", "prterun"}, name):
		return nil
	case isHydra(program):
		return &hydra
	}
	return &openMPI
}

// IsLauncher reports whether a program is one that starts jobs.
func IsLauncher(program string) bool {
	return dialectOf(program, func(string) bool { return false }) != nil
}

// option is a launcher's option and its values.
type option = []string

func listed(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

// name also reports whether the option's value is in the same word.
func (d *dialect) name(word string) (name string, joined bool) {
	if d.letters && len(word) > 2 && word[1] != '-' {
		return word[1:2], true
	}
	name, _, joined = strings.Cut(strings.TrimLeft(word, "-"), "=")
	return name, joined
}

// options splits off the options that words start with.
func (d *dialect) options(words []string) (options []option, rest []string) {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		if words[0] == "--" {
			return options, words[1:]
		}
		length := 1
		switch name, joined := d.name(words[0]); {
		case joined:
		case listed(d.oneValue, name), strings.HasSuffix(name, "env") && len(words) > 1 && listed(d.twoValues, name) && strings.Contains(words[1], "="):
			length = 2
		case listed(d.twoValues, name):
			length = 3
		}
		length = min(length, len(words))
		options, words = append(options, words[:length:length]), words[length:]
	}
	return options, words
}

func (d *dialect) is(o option, names string) bool {
	name, _ := d.name(o[0])
	return listed(names, name)
}

// forProbe returns the words of the options that the probe is to be started with.
func (d *dialect) forProbe(options []option) []string {
	return slices.Concat(slices.DeleteFunc(slices.Clone(options), func(o option) bool { return d.is(o, d.output) || d.is(o, "multi-prog") })...)
}

// ProbeOptions returns those of a launcher's options that the probe is to be started with too.
func ProbeOptions(launcher string, isHydra bool, words []string) (kept []string) {
	d := dialectOf(launcher, func(string) bool { return isHydra })
	if d == nil {
		d = dialectOf("mpirun", func(string) bool { return isHydra })
	}
	for len(words) > 0 {
		options, rest := d.options(words)
		// There is no program here, so a bare word is the value of an option that is not listed.
		value := min(1, len(rest))
		kept, words = slices.Concat(kept, d.forProbe(options), rest[:value]), rest[value:]
	}
	return kept
}
