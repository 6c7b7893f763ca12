package doctor

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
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
func errorCounters(s *Subject, node *topology.Node) Finding {
	c := s.Counters
	switch {
	case len(c.After.Ports) == 0:
		return Skipped.because("No port has error counters.")
	case c.Frozen:
		return Skipped.because("The counters of a saved tree cannot rise; run this on the node, or on two captures in turn with one --counters-file.")
	}
	span := c.After.At.Sub(c.Before.At).Round(time.Millisecond)
	if span > time.Second {
		span = span.Round(time.Second)
	}
	var findings []Finding
	for _, port := range inService(node) {
		before, after := c.Before.Ports[port.Name()], c.After.Ports[port.Name()]
		names, rises := slices.Sorted(maps.Keys(after)), after.RisesSince(before)
		rising := lists.Map(slices.Sorted(maps.Keys(rises)), func(name string) string {
			return fmt.Sprintf("%s rose by %d to %d", path.Base(name), rises[name], after[name])
		})
		switch stuck := lists.Map(lists.Where(names, after.IsFull), path.Base); {
		case len(rising) > 0:
			findings = append(findings, Warn.because("In %s on %s, %s.", span, port.Name(), strings.Join(rising, ", ")).
				fixedBy("Reseat or replace the cable, and look at the switch's end with ibqueryerrors."))
		case !port.Alive():
		case len(stuck) > 0:
			findings = append(findings, Skipped.because("On %s, %s can count no higher.", port.Name(), strings.Join(stuck, " and ")).
				fixedBy("Clear the counters with 'perfquery -R -C %s -P %d' and check again.", port.Device, port.Number))
		case len(before) == 0 || len(after) == 0:
			findings = append(findings, Skipped.because("There are no two readings to compare").of(port.Name()))
		default:
			findings = append(findings, OK.because("No error counter rose in %s", span).of(port.Name()))
		}
	}
	return gravest(findings...)
}

// linkDrops returns how often the port has lost its link, or zero if that is unknown.
func (c *Counters) linkDrops(port string) uint64 {
	if c == nil {
		return 0
	}
	return max(c.After.Ports[port][linkDowned], c.After.Ports[port][softLinkDowned])
}
