package agent

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/linkhealth"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// retellAfter is how often a problem that goes on is reported again at the least. Each report is a write to the server's store.
const retellAfter = 10 * time.Minute

// links follows each port's errors and flaps.
type links map[topology.PortID]*link

type link struct {
	counters      sysfs.Counters
	wasAlive      bool
	errors, flaps tally
}

// tally adds up a link's counters of one kind of problem, until they have been quiet for long enough.
type tally struct {
	rises  sysfs.Counters
	lastAt time.Time
	// told is what the server is to hear, and toldCount the largest rise in it.
	told      topology.LinkProblem
	toldCount uint64
}

// update takes a new reading of the ports and their counters, and returns the problems to report.
func (l links) update(node *topology.Node, counters map[string]sysfs.Counters, now time.Time) (problems []topology.LinkProblem) {
	for _, port := range node.Ports() {
		// A virtual function shows its parent's link.
		if port.Virtual || port.Unfit == topology.ManagementOnly {
			continue
		}
		link := l.of(port)
		link.count(port.Alive(), counters[port.Name()], now)
		problems = append(problems, link.errors.tell(port, topology.LinkErrors, now)...)
		problems = append(problems, link.flaps.tell(port, topology.LinkFlaps, now)...)
	}
	return problems
}

func (l links) of(port topology.PortRef) *link {
	slot := linkhealth.SlotOf(port.ID())
	if l[slot] == nil {
		l[slot] = &link{counters: sysfs.Counters{}}
	}
	return l[slot]
}

func (l *link) count(alive bool, counters sysfs.Counters, now time.Time) {
	for name, rise := range counters.RisesSince(l.counters) {
		if sysfs.CountsLostLinks(name) {
			l.flaps.add(name, rise, now)
		} else {
			l.errors.add(name, rise, now)
		}
	}
	// The port may have no counter of lost links, or a full one.
	if l.wasAlive && !alive {
		l.flaps.add("seen down", 1, now)
	}
	l.wasAlive = alive
	maps.Copy(l.counters, counters)
}

func (t *tally) add(name string, rise uint64, now time.Time) {
	if t.rises == nil {
		t.rises = sysfs.Counters{}
	}
	t.rises[name] += rise
	t.lastAt = now
}

// tell returns the problem, if there is one. It changes only when the count has doubled or retellAfter has passed.
func (t *tally) tell(port topology.PortRef, kind topology.LinkSymptom, now time.Time) []topology.LinkProblem {
	if now.Sub(t.lastAt) > linkhealth.QuietTime {
		*t = tally{}
		return nil
	}
	// Several counters may count one lost link, so they are not added up.
	count := slices.Max(slices.Collect(maps.Values(t.rises)))
	if count/2 >= t.toldCount || now.Sub(t.told.At) >= retellAfter {
		detail := "lost its link " + phrase.Count(int(count), "time")
		if kind == topology.LinkErrors {
			var rises []string
			for _, name := range slices.Sorted(maps.Keys(t.rises)) {
				rises = append(rises, fmt.Sprintf("%s rose by %d", path.Base(name), t.rises[name]))
			}
			detail = "makes errors: " + strings.Join(rises, ", ")
		}
		t.told, t.toldCount = topology.LinkProblem{Port: port.ID(), Kind: kind, Detail: detail, At: t.lastAt}, count
	}
	return []topology.LinkProblem{t.told}
}
