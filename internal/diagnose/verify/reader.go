// Package verify tells from the hosts' counters whether a job used the ports that it should have.
//
// A small shell script, the reader, is started on every host by the job's own
// launcher before the job and after it. Take parses what it prints, and Judge
// turns two readings into each port's traffic and names the cause.
package verify

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
)

//go:embed reader.sh
var readerScript string

// pause is the time between the reader's two samples, which shows what others send.
const pause = 250 * time.Millisecond

// A port's counters of packets. Soft-RoCE has its own, and leaves the bytes to its interface.
const (
	packetsSent         = "counters/port_xmit_packets"
	packetsReceived     = "counters/port_rcv_packets"
	softPacketsSent     = "hw_counters/sent_pkts"
	softPacketsReceived = "hw_counters/rcvd_pkts"
)

// Reader returns the command that prints the counters under root, which is "/" but for a container or a test.
func Reader(root string) []string {
	return hostscript.Command("railyard-reader", readerScript, slices.Concat(
		[]string{strings.TrimSuffix(root, "/") + "/"}, sysfs.ByteCounters(), slices.Sorted(maps.Keys(sysfs.ErrorCounters())),
		[]string{packetsSent, packetsReceived, softPacketsSent, softPacketsReceived})...)
}

// readerTimeout is ample for starting a process on each of many thousand hosts.
const readerTimeout = 5 * time.Minute

// Take runs a command that starts the reader. With an error, it still returns the hosts that answered.
// It tries twice, as launchers sometimes fail on a job as short as this one.
func Take(ctx context.Context, command []string) (Reading, error) {
	ctx, cancel := context.WithTimeout(ctx, readerTimeout)
	defer cancel()
	records, err := hostscript.Run(ctx, command)
	if err != nil && !errors.Is(err, hostscript.ErrInterrupted) {
		if again, againErr := hostscript.Run(ctx, command); againErr == nil || errors.Is(againErr, hostscript.ErrInterrupted) || len(again) > len(records) {
			records, err = again, againErr
		}
	}
	return readingOf(records), err
}
