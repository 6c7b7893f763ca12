package cli

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func launchFormats() []cmdline.Format {
	return lists.Map(launch.Formats(), func(name launch.Format) cmdline.Format { return cmdline.Format(name) })
}

// launchFlags say what a launcher is to start, and how.
type launchFlags struct {
	variableFlags
	programs []launch.Program
	options  []string
	rankfile string
}

func (l *launchFlags) add(cmd *cobra.Command) {
	l.variableFlags.add(cmd, "that of the mpirun on PATH")
	flags := cmd.Flags()
	flags.Var(repeated(&l.programs, "'N PROGRAM ARGS'", parseProgram), "program",
		"give the next N ranks to this program; repeat it for each, and one after -- takes the rest")
	flags.Var(repeated(&l.options, "'OPTIONS'", launch.Split), "launcher-args", "pass these to the launcher; mpirun's own, such as -x and --mca, need no such flag")
	flags.Var(parsed(&l.rankfile, "FILE", notEmpty), "rankfile", "write a rankfile here, and bind through it in place of taskset")
}

func parseProgram(text string) ([]launch.Program, error) {
	program, err := launch.ParseProgram(text)
	return []launch.Program{program}, err
}

// sizeJob makes the job as large as its programs, when they all have a count.
func (l *launchFlags) sizeJob(p *planFlags, args []string) {
	if len(args) == 0 && p.job.spec.Ranks == 0 {
		for _, program := range l.programs {
			p.job.spec.Ranks += program.Ranks
		}
	}
}

// job plans the job that runs args. The library must be settled by then.
func (l *launchFlags) job(cmd *cobra.Command, p *planFlags, args []string) (launch.Job, error) {
	l.settings.UCXTransports = rank.Configured(os.Getenv, "/")("UCX_TLS")
	l.sizeJob(p, args)
	programs := slices.Clone(l.programs)
	if len(args) > 0 {
		programs = append(programs, launch.Program{Args: args})
	}
	for _, program := range programs {
		program.Args[0] = l.locate(program.Args[0])
	}
	p.toStart = true
	plan, err := p.plan(cmd)
	return launch.Job{
		Plan: plan, Settings: l.settings, Programs: programs, Options: l.options, Rankfile: l.rankfile,
		HasCPUsPerTask: os.Getenv("SLURM_JOB_ID") != "" && os.Getenv("SLURM_CPUS_PER_TASK") != "",
	}, err
}

// locate is findProgram under mpirun's --path and -wdir.
func (l *launchFlags) locate(name string) string {
	for _, folder := range filepath.SplitList(l.valueOf("path gpath")) {
		if path, err := filepath.Abs(filepath.Join(folder, name)); err == nil && holdsBare(folder, name) {
			return path
		}
	}
	return findProgramIn(l.valueOf("wdir wd gwdir"), name)
}

// findProgram looks for a bare name in the working directory when PATH lacks it, as mpirun does and env does not.
func findProgram(name string) string { return findProgramIn("", name) }

func findProgramIn(workingDirectory, name string) string {
	if holdsBare(workingDirectory, name) {
		if _, err := exec.LookPath(name); err != nil {
			return "./" + name
		}
	}
	return name
}

func holdsBare(folder, name string) bool {
	if strings.Contains(name, "/") {
		return false
	}
	info, err := os.Stat(filepath.Join(folder, name))
	return err == nil && !info.IsDir()
}

// valueOf returns the value of the launcher's last option of those names.
func (l *launchFlags) valueOf(names string) (value string) {
	d := dialect.OfMpirun(l.settings.Library.UsesHydra())
	for _, option := range d.Split(l.options) {
		if d.Is(option, names) {
			_, value, _ = strings.Cut(strings.Join(option, "="), "=")
		}
	}
	return value
}

// print is railyard plan with a launch format.
func (l *launchFlags) print(cmd *cobra.Command, p *planFlags, output launch.Format, args []string) error {
	if l.settings.Library.Family == "" && output != launch.Rankfile {
		found, _ := askLibrary(cmd.Context(), "mpirun") // without one, the text suits any Open MPI
		switch {
		case output == launch.Hydra && !found.UsesHydra():
			found = launch.Library{Family: launch.MPICH}
		case (output == launch.Appfile || l.rankfile != "") && found.UsesHydra():
			found = launch.Library{}
		}
		l.settings.Library = found
	}
	job, err := l.job(cmd, p, args)
	if err != nil {
		return err
	}
	if job.Rankfile != "" {
		// Neither the line nor the file appears without the other.
		if err = launch.Write(io.Discard, output, job); err == nil {
			err = writeRankfile(job)
		}
	}
	if err == nil {
		err = launch.Write(cmd.OutOrStdout(), output, job)
	}
	if err != nil {
		return err
	}
	tellLaunchNotes(cmd, job, output)
	if slices.ContainsFunc(job.Options, isReportBindings) && job.Rankfile == "" {
		cmdline.Tell(cmd, "note: the launcher will report no bindings, as taskset makes them; 'railyard run --report-bindings' reports them")
	}
	return nil
}

// writeRankfile writes job.Rankfile. To mpirun the same flag names a file to
// read, so it replaces only a file that it could have written itself.
func writeRankfile(job launch.Job) error {
	const mark = "# Written by railyard.\n"
	if info, err := os.Stat(job.Rankfile); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if old, _ := os.ReadFile(job.Rankfile); !bytes.HasPrefix(old, []byte(mark)) {
			return dialect.Conflict{Err: fault.Invalid.Errorf("--rankfile would overwrite %s, which railyard did not write; "+
				"to place the ranks by it use --from-rankfile, or name another file", job.Rankfile)}
		}
	}
	text := bytes.NewBufferString(mark)
	if err := launch.Write(text, launch.Rankfile, launch.Job{Plan: job.Plan}); err != nil {
		return err
	}
	return os.WriteFile(job.Rankfile, text.Bytes(), 0o666)
}

func isReportBindings(word string) bool {
	return word == "--report-bindings" || word == "-report-bindings"
}

func tellLaunchNotes(cmd *cobra.Command, job launch.Job, output launch.Format) {
	tellNotes(cmd, job.Plan)
	for _, note := range launch.Notes(output, job) {
		cmdline.Tell(cmd, "note: %s", note)
	}
}
