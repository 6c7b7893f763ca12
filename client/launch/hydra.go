package launch

import (
	"strconv"
)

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
