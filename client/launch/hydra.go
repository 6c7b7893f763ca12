package launch

import (
	"bufio"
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
	opening := append([]string{"-n", "1"}, local...)
	return line{options: append(global, "-hosts", strings.Join(l.hostRuns(), ",")), opening: func(placement.Rank) []string { return opening }}, err
}

// hostRuns returns host:count for each run of ranks on one host. Hydra fills them in order.
func (l *launch) hostRuns() (runs []string) {
	host, count := "", 0
	for rank := range l.Plan.Ranks() {
		if rank.Host != host && count > 0 {
			runs, count = append(runs, host+":"+strconv.Itoa(count)), 0
		}
		host = rank.Host
		count++
	}
	return append(runs, host+":"+strconv.Itoa(count))
}

// hydraPlacing is openMPIPlacing for hydra. It places only; railyard exec binds.
func (l *launch) hydraPlacing(save Saver) (global, local []string, err error) {
	if global, local, err = l.sortOptions(dialect.Hydra); err != nil {
		return nil, nil, err
	}
	hosts, err := saveText(save, func(out *bufio.Writer) error {
		out.WriteString(strings.Join(l.hostRuns(), "\n") + "\n")
		return nil
	})
	return append(global, "-machinefile", hosts), local, err
}
