// Package verify tells from the hosts' counters whether a job used the ports that it should have.
//
// A small shell script, the probe, is started on every host by the job's own
// launcher before the job and after it. Take parses what it prints, and Judge
// turns two readings into each port's traffic and names the cause.
package verify

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
)

//go:embed probe.sh
var probeScript string

// pause is the time between the probe's two samples, which shows what others send.
const pause = 250 * time.Millisecond

// A port's counters of packets. Soft-RoCE has its own, and leaves the bytes to its interface.
const (
	packetsSent         = "counters/port_xmit_packets"
	packetsReceived     = "counters/port_rcv_packets"
	softPacketsSent     = "hw_counters/sent_pkts"
	softPacketsReceived = "hw_counters/rcvd_pkts"
)

// Probe returns the command that prints the counters under root, which is "/" but for a container or a test.
func Probe(root string) []string {
	var script []string
	for line := range strings.Lines(probeScript) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "#") {
			script = append(script, line)
		}
	}
	counters := slices.Concat(sysfs.ByteCounters(), slices.Sorted(maps.Keys(sysfs.ErrorCounters())),
		[]string{packetsSent, packetsReceived, softPacketsSent, softPacketsReceived})
	return append([]string{"sh", "-c", strings.Join(script, " "), "railyard-probe", strings.TrimSuffix(root, "/") + "/"}, counters...)
}
