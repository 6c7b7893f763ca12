package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/diagnose/verify"
	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// ownSpelling gives railyard's flags for those of mpirun's that place ranks. $ stands for the value.
var ownSpelling = map[string]string{
	"n": "--np=$", "c": "--np=$", "f": "--hostfile=$", "default-hostfile": "--hostfile=$", "hostlist": "--hosts=$",
	"rf": "--from-rankfile=$", "perhost": "--ppn=$", "grr": "--ppn=$", "pernode": "--npernode=1",
	"mapby": "--map-by=$", "ppr": "--map-by=ppr:$", "npersocket": "--map-by=ppr:$:socket --bind-to=socket",
	"bynode": "--map-by=node", "rr": "--map-by=node", "byslot": "--map-by=slot", "bycore": "--map-by=core", "bysocket": "--map-by=socket",
	"bindto": "--bind-to=$", "bind-to-core": "--bind-to=core", "bind-to-socket": "--bind-to=socket",
	"nooversubscribe": "--oversubscribe=false",
}

// nearestSpelling tells what comes closest to those that have no flag of railyard's.
var nearestSpelling = map[string]string{
	"use-hwthread-cpus": "write --bind-to hwthread in its place, which counts hardware threads as slots",
	"cpus-per-proc":     "write --map-by slot:PE=N", "cpus-per-rank": "write --map-by slot:PE=N",
	"cpu-list": "write --cpu-set, with the operating system's CPU numbers", "gpus-per-proc": "write --gpus-per-rank",
	"app": "write --program 'N COMMAND' for each line", "configfile": "write --program 'N COMMAND' for each line",
	"rank-by": "leave it out to number the ranks as --map-by does", "machine": "write --hosts or --hostfile",
	"nolocal": "name the other hosts with --hosts",
}

// mpirunLine is a command line that may have been mpirun's.
type mpirunLine struct {
	cmd *cobra.Command
	// own is the line in railyard's flags. implied holds those that mpirun's options stand for, such as
	// --bind-to=socket for -npersocket. They go first, so that a --bind-to of the user's wins.
	implied, own []string
	refusal      error
	// typed holds the flags as they were typed, and rest is from "--" or the program's name on.
	typed []dialect.Option
	rest  []string
}

// withOwnFlags lets a command that takes a job be called as mpirun is: with one dash before a long
// flag, and with mpirun's options. It leaves alone everything from the program's name or "--" on.
func withOwnFlags(root *cobra.Command, args []string) []string {
	args = append([]string{}, args...) // never nil, which cobra takes for os.Args
	cmd, _, err := root.Find(args)
	if err != nil || cmd.Flags().Lookup("np") == nil {
		return args
	}
	start := slices.Index(args, cmd.Name()) + 1
	line := &mpirunLine{cmd: cmd, rest: args[start:]}
	for len(line.rest) > 0 && line.rest[0] != "--" && strings.HasPrefix(line.rest[0], "-") {
		option := line.take()
		line.typed, line.rest = append(line.typed, option), line.rest[len(option):]
	}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := line.check(args)
		if err == nil {
			err = run(cmd, args)
		}
		if errors.As(err, new(dialect.Conflict)) {
			return fmt.Errorf("%w; or let mpirun place the ranks: %s", err, line.throughExec())
		}
		return err
	}
	return slices.Concat(args[:start], line.implied, line.own, line.rest)
}

// flagOf returns nil for a word that is no flag of the command's.
func flagOf(cmd *cobra.Command, word string) *pflag.Flag {
	name, _ := dialect.OpenMPI.Name(word)
	if len(name) == 1 && !strings.HasPrefix(word, "--") {
		return cmd.Flags().ShorthandLookup(name)
	}
	return cmd.Flags().Lookup(name)
}

// dialectOf returns nil for a word that is no option of any mpirun.
func dialectOf(words []string) *dialect.Dialect {
	for _, d := range []*dialect.Dialect{dialect.OpenMPI, dialect.Hydra} {
		if d.Knows(words) {
			return d
		}
	}
	return nil
}

// meantForMpirun matches the two flags that both have, with a value that only mpirun's can take.
var meantForMpirun = regexp.MustCompile(`^--?(timeout[ =]\d+|launcher[ =](ssh|rsh|fork|slurm|ll|lsf|sge|pbs|pbsdsh|manual))$`)

// unplannedValue matches the values of --map-by and --bind-to that only a launcher has, such as dist and hydra's core:4.
var unplannedValue = regexp.MustCompile(`(?i)^--?(map-by|bind-to)[ =]((core|socket|numa|hwthread):\d+$|(\S*[:,])?` +
	`(l1cache|l2cache|board|dist|seq|hwtcpus|corecpus|nolocal|pe-list|cpu-list|user|rr)([:,=]|$))`)

// take adds the next flag to the line, and returns its words.
func (l *mpirunLine) take() dialect.Option {
	flags, word := l.cmd.Flags(), l.rest[0]
	name, joined := dialect.OpenMPI.Name(word)
	option, flag, d := l.rest[:1], flagOf(l.cmd, word), dialectOf(l.rest)
	if flag != nil && flag.NoOptDefVal == "" && !joined && len(l.rest) > 1 {
		option = l.rest[:2]
	}
	text := strings.Join(option, " ")
	if flag != nil && unplannedValue.MatchString(text) {
		l.refusal = dialect.Conflict{Err: fault.Invalid.Errorf("a plan cannot follow %.60s; use a value that '%s --help' lists", text, l.cmd.CommandPath())}
		return option
	}
	isOwn := flag != nil && (flags.Lookup("launcher") == nil || !meantForMpirun.MatchString(text))
	if isOwn || d == nil || flags.Lookup("map-by") == nil {
		if flag != nil && len(name) > 1 && !strings.HasPrefix(word, "--") {
			word = "-" + word
		}
		l.own = append(append(l.own, word), option[1:]...)
		return option
	}
	option, whole := d.First(l.rest)
	switch spelling, respelled := ownSpelling[name]; {
	case !whole || slices.Contains(option, "--"):
		l.refusal, option = fault.Invalid.Errorf("%s lacks a value", word), option[:1]
		l.rest = option
	case respelled:
		value := option[len(option)-1]
		if joined {
			_, value, _ = strings.Cut(word, "=")
		}
		for word := range strings.FieldsSeq(spelling) {
			l.implied = append(l.implied, strings.Replace(word, "$", value, 1))
		}
	case d.Places(option):
		wayOut, known := nearestSpelling[name]
		if !known {
			wayOut = "place the ranks with --hosts, --np, --map-by and --bind-to"
		}
		l.refusal = dialect.Conflict{Err: fault.Invalid.Errorf("a plan cannot follow %s; %s", word, wayOut)}
	case flags.Lookup("launcher-args") != nil: // explain starts nothing, and has no use for them
		l.own = append(l.own, "--launcher-args="+launch.Join(option))
	}
	return option
}

// nextProgram matches where a second program starts on mpirun's line.
var nextProgram = regexp.MustCompile(`\x00:\x00--?np?\x00\d+\x00`)

func (l *mpirunLine) check(program []string) error {
	isMapBy := func(word string) bool { return strings.HasPrefix(word, "--map-by") }
	asIs, _ := l.cmd.Flags().GetBool("as-is") // only verify has it
	switch at := slices.IndexFunc(l.implied, isMapBy); {
	case l.refusal != nil:
		return l.refusal
	case at >= 0 && slices.ContainsFunc(slices.Concat(l.implied[at+1:], l.own), isMapBy):
		return dialect.Conflict{Err: fault.Invalid.Errorf("the ranks are mapped twice, once by an option that means %s; keep one", l.implied[at])}
	case !asIs && l.cmd.Flags().Lookup("program") != nil && nextProgram.MatchString(strings.Join(program, "\x00")):
		return dialect.Conflict{Err: fault.Invalid.Errorf("a colon after -- starts no second program; write --program 'N COMMAND' for each")}
	}
	return nil
}

// throughExec returns the line on which mpirun has all its options, and railyard only chooses the ports.
func (l *mpirunLine) throughExec() string {
	const general = "mpirun OPTIONS railyard exec -- PROGRAM"
	exec, hydra := newExecCommand(), false
	words, execFlags := []string{"mpirun"}, []string{}
	for _, option := range l.typed {
		switch d, flag := dialectOf(option), flagOf(exec, option[0]); {
		case flag != nil && flag.Name != "plan" && flag.Name != "timeout":
			execFlags = append(append(execFlags, "--"+strings.TrimLeft(option[0], "-")), option[1:]...)
		case d == nil || flagOf(l.cmd, option[0]) != nil && d.Is(option, "launcher timeout") && !meantForMpirun.MatchString(strings.Join(option, " ")):
			return general
		default:
			words, hydra = append(words, option...), hydra || d == dialect.Hydra
		}
	}
	if command, err := verify.ParseCommand(append(words, l.rest...), func(string) bool { return hydra }); err == nil {
		if line := command.ThroughExec("mpirun", execFlags...); line != "" {
			return line
		}
	}
	return general
}
