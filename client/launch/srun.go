package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// The most that srun --multi-prog reads: of a file, and safely of one line.
const (
	maxMultiProg     = 60000
	maxMultiProgLine = 8000
)

// multiProg has a line for all the ranks that run the same command.
// The file cannot name hosts, so its first line gives the srun that does.
func (l *launch) multiProg() (string, error) {
	tooLarge := fault.TooLarge.Errorf("%d ranks do not fit the 60,000 bytes that srun --multi-prog reads; "+
		"use 'railyard run --launcher srun', or --format exec and 'srun railyard exec --plan FILE'", l.Plan.Size())
	type command struct {
		wrapper string
		program int
	}
	wrapper := perSeat(l.seats, func(rank placement.Rank) string {
		return joinQuoted(l.wrapper(rank, true, Variable.String), srunQuote)
	})
	var ranksOf lists.Groups[command, int]
	for rank, program := range l.ranks() {
		ranksOf.Add(command{wrapper[rank.Seat], program}, rank.Number)
	}

	var text strings.Builder
	for c, ranks := range ranksOf.All() {
		rest := " " + c.wrapper + " " + joinQuoted(l.Programs[c.program].Args, srunQuote)
		if strings.ContainsAny(rest, "\n\r") || len(rest) > maxMultiProgLine/2 {
			return "", fault.Unsatisfiable.Errorf("a file for srun --multi-prog cannot carry a line break in an argument, or a command of over %d bytes; "+
				"use 'railyard run --launcher srun'", maxMultiProgLine/2)
		}
		const ranksPerLine = maxMultiProgLine / 2 / len("1234567,")
		for some := range slices.Chunk(ranks, ranksPerLine) {
			text.WriteString(cpuset.FormatList(some) + rest + "\n")
			if text.Len() > maxMultiProg {
				return "", tooLarge
			}
		}
	}
	if usage := l.srunUsage(); len(usage)+text.Len() <= maxMultiProg {
		return usage + text.String(), nil
	}
	return text.String(), nil
}

func (l *launch) srunUsage() string {
	nodelist := strings.Join(strings.Fields(string(l.linePerRank(hostOf))), ",")
	if len(nodelist) >= maxMultiProgLine/2 {
		nodelist = "FILE_WITH_A_HOST_FOR_EACH_RANK"
	}
	return fmt.Sprintf("# srun %s --multi-prog THIS_FILE\n", strings.Join(l.srunPlacement(nodelist), " "))
}

func (l *launch) srunPlacement(nodelist string) []string {
	options := []string{"--ntasks=" + strconv.Itoa(l.Plan.Size()), "--nodelist=" + nodelist, "--distribution=arbitrary", "--cpu-bind=none"}
	if l.Plan.Options.GPUsPerRank > 0 {
		// In a job with --gpus-per-task, srun would hide all GPUs from a task but those of its own choice.
		options = append(options, "--gpu-bind=none")
	}
	// From Slurm 23.11 srun inherits --cpus-per-task, and gives the step only so many of the job's CPUs, which need not be
	// the planned ones. It then ignores --whole, but not --overcommit. Outside a job that would allocate one CPU on each host.
	if l.Plan.Mapping.MapBy.Oversubscribe || l.HasCPUsPerTask {
		options = append(options, "--overcommit")
	}
	return options
}

// srunQuote quotes a word of the file, where only single quotes and backslashes quote and % is special.
func srunQuote(word string) string {
	if word == "" || strings.ContainsAny(word, " \t\v\f'\\%#\"") {
		return singleQuote(word)
	}
	return word
}

// srunArguments starts the job through --multi-prog, or through railyard exec when that cannot carry it.
func (l *launch) srunArguments(start Start) ([]string, error) {
	options, err := l.placing(start)
	if err != nil {
		return nil, err
	}
	text, err := "", fault.Invalid.Errorf("srun starts several programs only through --multi-prog; drop --exec")
	if !start.ThroughExec {
		text, err = l.multiProg()
	}
	switch {
	case err == nil:
		file, err := start.Save([]byte(text))
		return append(options, "--multi-prog", file), err
	case len(l.Programs) > 1:
		return nil, err
	}
	command, err := l.execCommand(start.Railyard, l.Programs[0])
	return append(options, command...), err
}
