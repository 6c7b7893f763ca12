package launch

import (
	"fmt"
	"io"

	"github.com/railyard-hpc/railyard/placement"
)

// writeEnv writes the assignments of rank r on line r+1.
func (l *launch) writeEnv(out io.Writer) {
	seat := perSeat(l.seats, func(rank placement.Rank) string {
		text := " RAILYARD_CPUS=" + rank.CPUs.String()
		for _, variable := range l.variables(rank) {
			text += " " + variable.assignment()
		}
		return text + "\n"
	})
	for rank := range l.Plan.Ranks() {
		fmt.Fprintf(out, "RAILYARD_RANK=%d RAILYARD_HOST=%s%s", rank.Number, Quote(rank.Host), seat[rank.Seat])
	}
}
