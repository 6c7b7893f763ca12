package doctor

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Software devices count a lost link in a folder of their own.
const (
	linkDowned     = "counters/link_downed"
	softLinkDowned = "hw_counters/link_downed"
)

// errorCounters finds links that are making errors now. Old errors, such as
// from plugging the cable in, do not count. It only warns: one restart of a
// switch raises the counters of every host on it.
func errorCounters(s *Subject) Finding {
	switch {
	case len(s.withCards()) == 0:
		return s.noDevice()
	case s.Counters == nil:
		return Skipped.because("A topology holds no counters; run this on the node.")
	case len(s.Counters.After.Ports) == 0:
		return Skipped.because("No port has error counters.")
	case s.Counters.Frozen:
		return Skipped.because("The counters of a saved tree cannot rise; run this on the node, or on two captures in turn with one --counters-file.")
	}
	span := s.Counters.After.At.Sub(s.Counters.Before.At).Round(time.Millisecond)
	if span > time.Second {
		span = span.Round(time.Second)
	}
	return s.eachNode(func(node *topology.Node) Finding {
		var findings []Finding
		var quiet []topology.PortRef
		for _, port := range inService(node) {
			switch rising, stuck, compared := s.Counters.changes(port.Name()); {
			case len(rising) > 0:
				findings = append(findings, Warn.because("In %s on %s, %s.", span, port.Name(), strings.Join(rising, ", ")).
					fixedBy("Reseat or replace the cable, and look at the switch's end with ibqueryerrors."))
			case !port.Alive():
			case len(stuck) > 0:
				findings = append(findings, Skipped.because("On %s, %s can count no higher.", port.Name(), strings.Join(stuck, " and ")).
					fixedBy("Clear the counters with 'perfquery -R -C %s -P %d' and check again.", port.Device, port.Number))
			case !compared:
				findings = append(findings, Skipped.because("There are no two readings to compare").of(port.Name()))
			default:
				quiet = append(quiet, port)
			}
		}
		switch {
		case len(findings) > 0:
			return gravest(findings...)
		case len(quiet) == 0:
			return noPortInUse()
		}
		return OK.because("No error counter rose in %s on %s.", span, portNames(quiet))
	})
}

// changes describes a port's counters that rose, and names those that are full.
func (c *Counters) changes(port string) (rising, stuck []string, compared bool) {
	after := c.After.Ports[port]
	rises := after.RisesSince(c.Before.Ports[port])
	for _, name := range slices.Sorted(maps.Keys(after)) {
		_, known := c.Before.Ports[port][name]
		compared = compared || known
		switch {
		case rises[name] > 0:
			rising = append(rising, fmt.Sprintf("%s rose by %d to %d", path.Base(name), rises[name], after[name]))
		case after.IsFull(name):
			stuck = append(stuck, path.Base(name))
		}
	}
	return rising, stuck, compared
}

// linkDrops returns how often the port has lost its link, or zero if that is unknown.
func (c *Counters) linkDrops(port string) uint64 {
	if c == nil {
		return 0
	}
	return max(c.After.Ports[port][linkDowned], c.After.Ports[port][softLinkDowned])
}
