package verify

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/text/dialect"
)

// Improved returns a line for sh that starts the same ranks on the ports that
// railyard would choose. job.Plan may be nil. With a job.Transport it also drops the
// command's own choice of transport. isSet tells which variables the shell exports.
func (c *Command) Improved(job launch.Job, isSet func(string) bool) string {
	dropped := launch.PortVariables()
	if job.Transport.Forced() {
		dropped = append(dropped, "OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_mtl", "UCX_TLS", "FI_PROVIDER")
	}
	free := c.without(dropped)
	var words []string
	for _, name := range dropped {
		if isSet(name) {
			words = append(words, "-u", name)
		}
	}
	if words != nil {
		words = slices.Insert(words, 0, "env")
	}
	start := launch.Join(slices.Concat(words, free.prefix, []string{c.launcher}))
	if line, ok := free.planned(job); ok {
		_, arguments, _ := strings.Cut(line, " ")
		return start + " " + arguments
	}
	if job.Transport.Forced() {
		return free.ThroughExec(start, "--transport", string(job.Transport))
	}
	return free.ThroughExec(start)
}

// without returns the command less every setting of those variables.
func (c *Command) without(variables []string) *Command {
	sets := func(word string) bool {
		name, _, assigns := strings.Cut(word, "=")
		return assigns && slices.Contains(variables, name)
	}
	// lessSettings strips a command that starts with env.
	lessSettings := func(words []string) []string {
		if len(words) == 0 || filepath.Base(words[0]) != "env" {
			return words
		}
		end := 1
		for end < len(words) && isAssignment(words[end]) {
			end++
		}
		kept := slices.DeleteFunc(slices.Clone(words[:end]), sets)
		if len(kept) == 1 && (end == len(words) || !strings.HasPrefix(words[end], "-")) {
			return words[end:]
		}
		return append(kept, words[end:]...)
	}
	free := &Command{prefix: lessSettings(c.prefix), launcher: c.launcher, dialect: c.dialect}
	for _, own := range c.parts {
		options := slices.DeleteFunc(slices.Clone(own.options), func(o dialect.Option) bool { return slices.Contains(variables, launch.VariableSetBy(o)) })
		free.parts = append(free.parts, part{options, lessSettings(own.program)})
	}
	return free
}

// mostRanksSpelledOut keeps the line short enough to read and copy.
const mostRanksSpelledOut = 32

// planned returns the plan's own line, which needs no railyard on the hosts, if it can stand for the command.
func (c *Command) planned(job launch.Job) (string, bool) {
	if job.Plan == nil || job.Plan.Size() > mostRanksSpelledOut || c.dialect == dialect.Srun {
		return "", false
	}
	kept := func(own part) []string { return launch.WithoutConflicts(job, own.options) }
	first := c.parts[0]
	options := kept(first)
	for _, other := range c.parts[1:] {
		if !slices.Equal(other.program, first.program) || !strings.Contains(launch.Join(options), launch.Join(kept(other))) {
			return "", false
		}
	}
	job.Options, job.Programs = options, []launch.Program{{Args: first.program}}
	var line bytes.Buffer
	err := launch.Write(&line, launch.Mpirun, job)
	return strings.TrimSpace(line.String()), err == nil
}

// ThroughExec returns a line that leaves the placing to the command, and the ports to railyard exec with those flags.
// start stands for all up to the launcher's name. The line is empty where exec cannot be put in.
func (c *Command) ThroughExec(start string, flags ...string) string {
	exec := append([]string{"railyard", "exec"}, flags...)
	var parts []string
	for _, own := range c.parts {
		if len(own.program) == 0 || filepath.Base(own.program[0]) == "railyard" ||
			slices.ContainsFunc(own.options, func(o dialect.Option) bool { return c.dialect.Is(o, "multi-prog") }) {
			return ""
		}
		parts = append(parts, launch.Join(slices.Concat(slices.Concat(own.options...), exec, []string{"--"}, own.program)))
	}
	return start + " " + strings.Join(parts, " : ")
}
