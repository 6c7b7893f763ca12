package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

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

// openMPIPlacing binds the ranks only by l.Rankfile. Without one it must still place them by number. Before 5.0
// a rankfile always binds, and in 5.0 the sequential mapper starts nothing when given several programs.
func (l *launch) openMPIPlacing(save Saver) (options []string, err error) {
	oversubscribe := l.Plan.Mapping.MapBy.Oversubscribe
	switch {
	case l.Rankfile != "":
		options, err = l.rankfileOptions()
	case l.Library.From(5):
		var ranks string
		ranks, err = save(l.linePerRank(func(rank placement.Rank) string { return fmt.Sprintf("rank %d=%s slot=0", rank.Number, rank.Host) }))
		options = []string{"--bind-to", "none", "--map-by", "rankfile:file=" + ranks + when(oversubscribe, ":oversubscribe")}
	default:
		hosts, err := save(l.linePerRank(hostOf))
		return append(strings.Fields(when(oversubscribe, "--oversubscribe ")+"--bind-to none --mca rmaps seq --default-hostfile"), hosts), err
	}
	if err != nil || l.Library.Before(5) {
		return options, err
	}
	// Open MPI 5 does not take the hosts from the rankfile.
	var text []byte
	for _, host := range l.Plan.Hosts {
		text = fmt.Appendf(text, "%s slots=%d\n", host.Host, len(l.Plan.Layouts[host.Shape].Seats))
	}
	hosts, err := save(text)
	return append(options, "--hostfile", hosts), err
}
