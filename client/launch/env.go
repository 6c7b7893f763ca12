package launch

import (
	"bufio"
	"strconv"

	"github.com/railyard-hpc/railyard/placement"
)

// writeEnv writes the assignments of rank r on line r+1.
func (l *launch) writeEnv(out *bufio.Writer) {
	seat := perSeat(func(rank placement.Rank) string {
		text := " RAILYARD_CPUS=" + rank.CPUs.String()
		for _, variable := range l.variables(rank.Layout, rank.Seat) {
			text += " " + variable.assignment()
		}
		return text + "\n"
	})
	var host, quotedHost string
	var line []byte
	for rank := range l.Plan.Ranks() {
		if rank.Host != host {
			host, quotedHost = rank.Host, Quote(rank.Host)
		}
		line = strconv.AppendInt(append(line[:0], "RAILYARD_RANK="...), int64(rank.Number), 10)
		line = append(append(append(line, " RAILYARD_HOST="...), quotedHost...), seat(rank)...)
		out.Write(line)
	}
}
