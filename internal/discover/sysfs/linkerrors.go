package sysfs

import (
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// carrierDrops counts the lost links of a RoCE port's interface, as many drivers have no link_downed.
const carrierDrops = "carrier_down_count"

// ReadLinkErrors returns the ErrorCounters of each port that has any, by device:number.
// It reads no other counter, since a driver may ask the firmware for each.
func ReadLinkErrors(root string, node *topology.Node) (map[string]Counters, error) {
	t, err := openTree(root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	return t.linkErrors(node), nil
}

func (t *tree) linkErrors(node *topology.Node) map[string]Counters {
	all, watched := map[string]Counters{}, ErrorCounters()
	for _, port := range node.Ports() {
		counters := Counters{}
		for name := range watched {
			dir := portPath(port.Device, port.Number)
			if name == carrierDrops || strings.HasPrefix(name, "statistics/") {
				dir = netDir + "/" + port.Netdev
			}
			if value, err := strconv.ParseUint(t.text(dir+"/"+name), 10, 64); err == nil {
				counters[name], all[port.Name()] = value, counters
			}
		}
	}
	return all
}

// CountsLostLinks reports whether a counter counts the times that the link went down. A port may have several.
func CountsLostLinks(name string) bool {
	return name == carrierDrops || strings.HasSuffix(name, "/link_downed")
}

// IsFull reports whether an error counter can count no higher.
func (c Counters) IsFull(name string) bool { return c[name] == ErrorCounters()[name] }

// RisesSince returns the error counters that have risen, each with its rise. One that fell was cleared, and is left out.
func (c Counters) RisesSince(before Counters) Counters {
	rises := Counters{}
	for name := range ErrorCounters() {
		if then, known := before[name]; known && c[name] > then {
			rises[name] = c[name] - then
		}
	}
	return rises
}
