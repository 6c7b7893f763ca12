package launch

import (
	"bufio"
	"iter"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/placement"
)

// hydraLine leaves binding to taskset: hydra binds nothing unless asked, and
// what Intel MPI binds at launch is overridden.
func (l *launch) hydraLine() (line, error) {
	global, local, err := l.sortOptions(dialect.Hydra)
	if l.Library.Family == IntelMPI {
		return line{options: global, opening: func(rank placement.Rank) []string {
			return append([]string{"-n", "1", "-host", rank.Host}, local...)
		}}, err
	}
	var hosts strings.Builder
	for run := range l.hostRuns() {
		// A longer list would be refused, so there is no need to build it.
		if hosts.WriteString(when(hosts.Len() > 0, ",") + run); hosts.Len() > maxLine {
			break
		}
	}
	opening := append([]string{"-n", "1"}, local...)
	return line{options: append(global, "-hosts", hosts.String()), opening: func(placement.Rank) []string { return opening }}, err
}

// hostRuns yields host:count for each run of ranks on one host. Hydra fills them in order.
func (l *launch) hostRuns() iter.Seq[string] {
	return func(yield func(string) bool) {
		host, count := "", 0
		for rank := range l.Plan.Ranks() {
			if rank.Host != host && count > 0 {
				if !yield(host + ":" + strconv.Itoa(count)) {
					return
				}
				count = 0
			}
			host = rank.Host
			count++
		}
		yield(host + ":" + strconv.Itoa(count))
	}
}

// hydraPlacing is openMPIPlacing for hydra. It places only; railyard exec binds.
func (l *launch) hydraPlacing(save Saver) (global, local []string, err error) {
	if global, local, err = l.sortOptions(dialect.Hydra); err != nil {
		return nil, nil, err
	}
	hosts, err := saveText(save, func(out *bufio.Writer) error {
		for run := range l.hostRuns() {
			out.WriteString(run + "\n")
		}
		return nil
	})
	return append(global, "-machinefile", hosts), local, err
}
