package launch

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func (l *launch) openMPILine() (line, error) {
	global, local, err := l.sortOptions(dialect.OpenMPI)
	if err != nil {
		return line{}, err
	}
	binding := []string{"--bind-to", "none"}
	if l.Rankfile != "" {
		if binding, err = l.rankfileOptions(); err != nil {
			return line{}, err
		}
	} else if l.Plan.Mapping.MapBy.Oversubscribe {
		// Inside an allocation, -H cannot raise a host's slots.
		binding = append(binding, "--oversubscribe")
	}
	return line{
		options: append(global, binding...),
		opening: func(rank placement.Rank) []string {
			return append([]string{"-np", "1", "-H", l.hostSlots(rank)}, local...)
		},
		launcherBinds: l.Rankfile != "",
	}, nil
}

// hostSlots returns the value of -H. Every context must give its host all the slots that the job needs there.
func (l *launch) hostSlots(rank placement.Rank) string {
	slots := len(rank.Layout.Seats)
	if l.Library.Before(2, 1) {
		// These versions lack host:N, and count a slot each time a host is named.
		return rank.Host + strings.Repeat(","+rank.Host, slots-1)
	}
	return rank.Host + ":" + strconv.Itoa(slots)
}

// rankfileOptions returns the options that make mpirun bind by l.Rankfile.
func (l *launch) rankfileOptions() ([]string, error) {
	threads, oversubscribe := l.countsThreads(), l.Plan.Mapping.MapBy.Oversubscribe
	var options []string
	if l.Library.From(5) {
		if strings.ContainsAny(l.Rankfile, ":,") {
			return nil, fault.Invalid.Errorf("Open MPI 5 cannot read a rankfile with a colon or comma in its path, as %q has; choose another", l.Rankfile)
		}
		options = []string{"--map-by", "rankfile:file=" + l.Rankfile + when(threads, ":hwtcpus") + when(oversubscribe, ":oversubscribe")}
	} else {
		options = append([]string{"--rankfile", l.Rankfile},
			strings.Fields(when(threads, "--use-hwthread-cpus ")+when(oversubscribe, "--oversubscribe"))...)
	}
	if !l.Library.Before(5) && l.ranksShareCPUs() {
		options = append(options, "--bind-to", when(threads, "hwthread")+when(!threads, "core")+":overload-allowed")
	}
	return options, nil
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (l *launch) ranksShareCPUs() bool {
	return slices.ContainsFunc(l.Plan.Layouts, func(layout placement.Layout) bool {
		var taken cpuset.Set
		for _, seat := range layout.Seats {
			if taken.Intersects(seat.CPUs) {
				return true
			}
			taken = cpuset.Union(taken, seat.CPUs)
		}
		return false
	})
}

// openMPIPlacing returns the options that place the ranks of a job with one
// context for each program, and those that go before each program.
func (l *launch) openMPIPlacing(save Saver) (global, local []string, err error) {
	if global, local, err = l.sortOptions(dialect.OpenMPI); err != nil {
		return nil, nil, err
	}
	var binding []string
	if l.Rankfile == "" {
		binding, err = l.unboundPlacing(save)
	} else {
		binding, err = l.rankfileOptions()
	}
	if global = append(global, binding...); err != nil || l.Library.Before(5) || l.Rankfile == "" && !l.Library.From(5) {
		return global, local, err
	}
	// Open MPI 5 does not take the hosts from the rankfile.
	hosts, err := saveText(save, func(out *bufio.Writer) error {
		for _, host := range l.Plan.Hosts {
			fmt.Fprintf(out, "%s slots=%d\n", host.Host, len(l.Plan.Layouts[host.Shape].Seats))
		}
		return nil
	})
	return append(global, "--hostfile", hosts), local, err
}

// unboundPlacing places ranks by number without binding them. Before 5.0 a
// rankfile always binds, and in 5.0 the sequential mapper starts nothing when
// given several programs.
func (l *launch) unboundPlacing(save Saver) ([]string, error) {
	oversubscribe := l.Plan.Mapping.MapBy.Oversubscribe
	if !l.Library.From(5) {
		hosts, err := saveText(save, l.writeHostPerRank)
		return append(strings.Fields(when(oversubscribe, "--oversubscribe ")+"--bind-to none --mca rmaps seq --default-hostfile"), hosts), err
	}
	ranks, err := saveText(save, func(out *bufio.Writer) error {
		l.writeRanks(out, func(placement.Rank) string { return " slot=0\n" })
		return nil
	})
	return []string{"--bind-to", "none", "--map-by", "rankfile:file=" + ranks + when(oversubscribe, ":oversubscribe")}, err
}

func (l *launch) writeHostPerRank(out *bufio.Writer) error {
	for rank := range l.Plan.Ranks() {
		out.WriteString(rank.Host + "\n")
	}
	return nil
}
