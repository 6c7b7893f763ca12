// Package dialect knows how each launcher reads its options: how many values each takes, and what it is for.
package dialect

import (
	"slices"
	"strings"
)

// Dialect holds a launcher's options, named without their dashes.
type Dialect struct {
	// byValues lists the options that take no value, one and two.
	byValues [3]string
	// placing options say where ranks go or what they run.
	placing string
	// local options hold for one program of the line only.
	local string
	// output options redirect or mark what the ranks print, or write files.
	output string
	// letters is set when -abc is the option a with the value bc.
	letters bool
}

// The launchers: Open MPI's from 1.10 to 5, that of MPICH, MVAPICH and Intel MPI, and Slurm's.
var (
	OpenMPI = &Dialect{
		byValues: [3]string{
			"bind-to-core bind-to-socket bycore bynode byslot bysocket pernode nolocal use-hwthread-cpus oversubscribe nooversubscribe " +
				"allow-run-as-root report-bindings display-map display-devel-map display-allocation display-devel-allocation display-topo " +
				"display-comm display-comm-finalize tag-output timestamp-output merge-stderr-to-stdout xml q quiet v verbose d debug-devel " +
				"debug-daemons debug-daemons-file leave-session-attached noprefix novm hetero-nodes show-progress do-not-launch do-not-resolve " +
				"report-state-on-timeout get-stack-traces enable-recovery disable-recovery continuous s preload-binary set-cwd-to-session-dir",
			"n np c N H host hostfile machinefile default-hostfile add-host add-hostfile app rf rankfile map-by mapby " +
				"rank-by rankby bind-to bindto npernode npersocket ppr cpu-set cpu-list cpus-per-proc cpus-per-rank slot-list " +
				"x wdir wd path prefix preload-files am tune timeout stdin launch-agent tmpdir ompi-server personality " +
				"max-restarts max-vm-size runtime-options display output output-filename output-directory xml-file xterm report-pid report-uri " +
				"with-ft initial-errhandler stream-buffering forward-signals memory-alloc-kinds",
			"mca gmca omca gomca prtemca pmixmca gpmixmca",
		},
		placing: "n np c N H host hostfile machinefile default-hostfile add-host add-hostfile app rf rankfile " +
			"map-by mapby rank-by rankby bind-to bindto bind-to-core bind-to-socket bycore bynode byslot bysocket npernode npersocket " +
			"pernode ppr nolocal cpu-set cpu-list cpus-per-proc cpus-per-rank slot-list use-hwthread-cpus s preload-binary",
		local: "x wdir wd path preload-files set-cwd-to-session-dir",
		output: "output output-filename output-directory xml xml-file xterm report-pid report-uri tag-output timestamp-output " +
			"merge-stderr-to-stdout",
	}
	Hydra = &Dialect{
		byValues: [3]string{
			"rr nolocal skip-launch-node genvall genvnone envall envnone l prepend-rank print-all-exitcodes print-rank-map report-bindings " +
				"ordered-output enable-x disable-x disable-auto-cleanup disable-hostname-propagation v verbose",
			"n np f host hosts hostlist hostfile machinefile machine ppn perhost grr rankmap order-nodes bind-to map-by membind binding " +
				"gpus-per-proc configfile envlist genvlist envexcl genvexcl wdir gwdir path gpath iface launcher launcher-exec bootstrap " +
				"bootstrap-exec bootstrap-exec-args rmk localhost usize topolib demux outfile outfile-pattern errfile errfile-pattern prepend-pattern",
			"env genv",
		},
		placing: "n np f host hosts hostlist hostfile machinefile machine ppn perhost rr grr rankmap order-nodes nolocal skip-launch-node " +
			"bind-to map-by binding gpus-per-proc configfile",
		local:  "env envlist envexcl envnone envall wdir path",
		output: "outfile outfile-pattern errfile errfile-pattern prepend-pattern prepend-rank l report-bindings",
	}
	Srun = &Dialect{
		byValues: [3]string{
			1: "A account B extra-node-info c cpus-per-task C constraint D chdir e error F nodefile G gpus i input J job-name " +
				"m distribution n ntasks N nodes o output p partition q qos r relative t time w nodelist x exclude W wait " +
				"cpu-bind cpu_bind cpus-per-gpu export gpu-bind gpus-per-node gpus-per-task gres hint jobid mem mem-bind mem-per-cpu " +
				"mpi network ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket threads-per-core reservation " +
				"prolog epilog task-prolog task-epilog open-mode container-image container-mounts",
		},
		placing: "n ntasks N nodes w nodelist F nodefile x exclude m distribution r relative multi-prog cpu-bind cpu_bind " +
			"hint ntasks-per-node ntasks-per-socket ntasks-per-core ntasks-per-gpu",
		output:  "o output e error i input l label open-mode pty prolog epilog task-prolog task-epilog report-bindings",
		letters: true,
	}
)

// OfMpirun returns the dialect of a library's own launcher.
func OfMpirun(isHydra bool) *Dialect {
	if isHydra {
		return Hydra
	}
	return OpenMPI
}

// Option is an option's words: its name, dashes included, and its values.
type Option = []string

// Name returns the name of the option that a word starts, and whether its value is in the same word.
// It is empty for a word that starts none.
func (d *Dialect) Name(word string) (name string, joined bool) {
	switch {
	case !strings.HasPrefix(word, "-"):
		return "", false
	case d.letters && len(word) > 2 && word[1] != '-':
		return word[1:2], true
	}
	name, _, joined = strings.Cut(strings.TrimLeft(word, "-"), "=")
	return name, joined
}

// Is reports whether an option has one of the names, which stand between spaces.
func (d *Dialect) Is(o Option, names string) bool {
	name, _ := d.Name(o[0])
	return slices.Contains(strings.Fields(names), name)
}

// Knows reports whether the option is listed.
func (d *Dialect) Knows(o Option) bool { return d.Is(o, strings.Join(d.byValues[:], " ")) }

// Places reports whether the option says where ranks go or what they run.
func (d *Dialect) Places(o Option) bool { return d.Is(o, d.placing) }

// IsLocal reports whether the option holds for one program of the line only.
func (d *Dialect) IsLocal(o Option) bool { return d.Is(o, d.local) }

// ShapesOutput reports whether the option redirects or marks what the ranks print, or writes files.
func (d *Dialect) ShapesOutput(o Option) bool { return d.Is(o, d.output) }

// First returns the option that words start with; whole is false if they end before its values do.
// A word that is not listed stands alone: to take a program for a value would be the worse mistake.
func (d *Dialect) First(words []string) (o Option, whole bool) {
	length := 1
	switch name, joined := d.Name(words[0]); {
	case joined:
	case d.Is(words, d.byValues[1]):
		length = 2
	case d.Is(words, d.byValues[2]):
		length = 3
		// Hydra takes -genv NAME=value as well as -genv NAME value.
		if strings.HasSuffix(name, "env") && len(words) > 1 && strings.Contains(words[1], "=") {
			length = 2
		}
	}
	return slices.Clip(words[:min(length, len(words))]), length <= len(words)
}

// Split returns the options in words, which hold no program.
func (d *Dialect) Split(words []string) (options []Option) {
	for len(words) > 0 {
		option, _ := d.First(words)
		options, words = append(options, option), words[len(option):]
	}
	return options
}

// Conflict is the error for an option that a plan cannot honour, though the launcher alone could.
type Conflict struct{ Err error }

func (c Conflict) Error() string { return c.Err.Error() }
func (c Conflict) Unwrap() error { return c.Err }
