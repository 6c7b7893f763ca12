package launch

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Saver keeps text where the launcher can read it, and returns the path. No other host reads it.
type Saver func(text []byte) (path string, err error)

// Start says how a launcher is to be started directly, with no shell.
type Start struct {
	// Srun is set when the launcher is srun and not the library's own.
	Srun bool
	// Railyard is the path of the railyard program on every host, for the exec form.
	Railyard string
	// ThroughExec asks for the exec form even where a context for each rank would do.
	ThroughExec bool
	// NoRankfile binds by CPU numbers, for hosts that count their cores otherwise than the plan's nodes do.
	NoRankfile bool
	Save       Saver
}

// Command is a launcher's arguments and what it must not inherit.
type Command struct {
	// Args leaves out the launcher's own name.
	Args []string
	// Unset names the variables that would fight the plan if they reached the ranks.
	Unset []string
}

// NewCommand returns what starts the job. Open MPI binds through a rankfile, so
// that the library knows where its ranks are. A job with too many ranks for a
// context each is started through railyard exec. So is one of several programs,
// for which MPI_APPNUM must count programs and not ranks.
func NewCommand(job Job, start Start) (Command, error) {
	l, err := prepareFor(job, start.Srun)
	if err != nil {
		return Command{}, err
	}
	args, err := l.arguments(start)
	return Command{Args: args, Unset: l.displaced()}, err
}

func (l *launch) arguments(start Start) (args []string, err error) {
	if start.Srun {
		return l.srunArguments(start)
	}
	if !l.Library.UsesHydra() && l.Rankfile == "" && !start.NoRankfile && l.bindsAny() {
		var text bytes.Buffer
		l.writeRankfile(&text)
		if l.Rankfile, err = start.Save(text.Bytes()); err != nil {
			return nil, err
		}
	}
	if !start.ThroughExec && len(l.Programs) == 1 {
		if args, err = l.line(false); args != nil || err != nil {
			return args, err
		}
	}
	if args, err = l.placing(start); err != nil {
		return nil, err
	}
	for _, program := range l.Programs {
		words, err := l.execCommand(start.Railyard, program)
		if err != nil {
			return nil, err
		}
		args = slices.Concat(args, []string{"-np", strconv.Itoa(program.Ranks)}, l.local, words, []string{":"})
	}
	return args[:len(args)-1], nil
}

// placing returns the user's options and those that put each rank on its host, for a line with a context for each program.
func (l *launch) placing(start Start) (options []string, err error) {
	var hosts string
	switch {
	case start.Srun:
		hosts, err = start.Save(l.linePerRank(hostOf))
		options = l.srunPlacement(hosts)
	case l.Library.UsesHydra():
		hosts, err = start.Save([]byte(strings.Join(l.hostRuns(), "\n") + "\n"))
		options = []string{"-machinefile", hosts}
	default:
		options, err = l.openMPIPlacing(start.Save)
	}
	return slices.Concat(l.global, options), err
}

func (l *launch) execCommand(railyard string, program Program) ([]string, error) {
	packed, err := l.pack(true)
	words := append([]string{railyard, "exec", "--plan", packed, "--"}, program.shielded()...)
	// Open MPI hands every rank all of its arguments in one variable.
	if err == nil && length(words) > maxLine-len("OMPI_ARGV=") {
		err = fault.TooLarge.Errorf("the plan and the program's arguments pass 128 KiB, the most that a launcher hands on; " +
			"save the plan with --format exec where all hosts can read it, and start 'railyard exec --plan FILE'")
	}
	return words, err
}

func (l *launch) linePerRank(line func(placement.Rank) string) (text []byte) {
	for rank := range l.Plan.Ranks() {
		text = append(append(text, line(rank)...), '\n')
	}
	return text
}

func hostOf(rank placement.Rank) string { return rank.Host }
