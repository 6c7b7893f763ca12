package launch

import (
	"bufio"
	"fmt"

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
	for rank := range l.Plan.Ranks() {
		fmt.Fprintf(out, "RAILYARD_RANK=%d RAILYARD_HOST=%s%s", rank.Number, Quote(rank.Host), seat(rank))
	}
}
