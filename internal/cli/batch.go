package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// callsAtOnce is enough to hide a network's delay and a server's disk.
const callsAtOnce = 16

// batch is the outcome of the same work on many hosts, in their order.
type batch struct {
	Done   []string      `json:"done"`
	Failed []hostFailure `json:"failed"`
	// err lists every failure, with the hosts that failed alike together.
	err error
}

type hostFailure struct {
	Host  string `json:"host"`
	Error string `json:"error"`
}

// progressScreen returns where a progress bar goes: to standard error, if that is a terminal.
func progressScreen(cmd *cobra.Command) io.Writer {
	if report.IsTerminal(cmd.ErrOrStderr()) {
		return cmd.ErrOrStderr()
	}
	return io.Discard
}

// forEachHost works on hosts concurrently, and draws a progress bar on screen. One host's
// failure does not stop the others, unless the server is gone, which would fail them all.
func forEachHost(hosts []string, screen io.Writer, work func(host string) error) batch {
	const barWidth = 40
	errs, tried := make([]error, len(hosts)), make([]bool, len(hosts))
	var gone atomic.Bool
	var finished atomic.Int64
	redraw := rate.Sometimes{Interval: 50 * time.Millisecond}
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i := 0; i < len(hosts) && !gone.Load(); i++ {
		group.Go(func() error {
			errs[i] = work(hosts[i])
			// Only the first to find the server gone says so.
			lost := errors.Is(errs[i], fault.Unavailable) || errors.Is(errs[i], context.DeadlineExceeded)
			tried[i] = !lost || !gone.Swap(true)
			n := int(finished.Add(1))
			redraw.Do(func() {
				fmt.Fprintf(screen, "\r[%-*s] %d of %d", barWidth, strings.Repeat("#", n*barWidth/len(hosts)), n, len(hosts))
			})
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	fmt.Fprint(screen, "\r\x1b[K")

	result := batch{Done: []string{}, Failed: []hostFailure{}}
	var hostsOf lists.Groups[string, string]
	for i, host := range hosts {
		if tried[i] && errs[i] == nil {
			result.Done = append(result.Done, host)
		} else if tried[i] {
			result.Failed, result.err = append(result.Failed, hostFailure{host, errs[i].Error()}), errs[i]
			hostsOf.Add(errs[i].Error(), host)
		}
	}
	if result.err != nil && len(hosts) > 1 {
		var messages []string
		for message, alike := range hostsOf.All() {
			messages = append(messages, "\n  "+report.Hosts(alike)+": "+message)
		}
		result.err = fmt.Errorf("%d of %d hosts failed:%s", len(hosts)-len(result.Done), len(hosts), strings.Join(messages, ""))
	}
	return result
}

// finish prints the hosts for which the work is done, after words such as "removed", and returns the failures.
func (b batch) finish(cmd *cobra.Command, output cmdline.Format, what string) error {
	return cmp.Or(output.Print(cmd, b, func(page *report.Page) error {
		if len(b.Done) > 0 {
			page.Verbatim(what + " " + report.Hosts(b.Done))
		}
		return page.Flush()
	}), b.err)
}
