package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// callsAtOnce is enough to hide a network's delay and a server's disk.
const callsAtOnce = 16

// batch is the outcome of the same work on many hosts, in their order.
type batch struct {
	total    int
	done     []string
	failures []hostFailure
}

type hostFailure struct {
	host string
	err  error
}

// forEachHost works on hosts concurrently. One host's failure does not stop
// the others, unless the server is gone, which would fail them all. bar may be nil.
func forEachHost(hosts []string, bar *progressBar, work func(host string) error) batch {
	errs, tried := make([]error, len(hosts)), make([]bool, len(hosts))
	var gone atomic.Bool
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i, host := range hosts {
		if gone.Load() {
			break
		}
		group.Go(func() error {
			err := work(host)
			bar.step()
			lost := errors.Is(err, fault.Unavailable) || errors.Is(err, context.DeadlineExceeded)
			// Only the first to find the server gone says so.
			errs[i], tried[i] = err, !lost || !gone.Swap(true)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	bar.clear()

	result := batch{total: len(hosts), done: []string{}}
	for i, host := range hosts {
		switch {
		case !tried[i]:
		case errs[i] == nil:
			result.done = append(result.done, host)
		default:
			result.failures = append(result.failures, hostFailure{host, errs[i]})
		}
	}
	return result
}

// finish prints the hosts for which the work is done, after words such as "removed", and returns err.
func (b batch) finish(cmd *cobra.Command, output cmdline.Format, what string) (err error) {
	switch {
	case output == cmdline.JSON:
		err = report.JSON(cmd.OutOrStdout(), b.json())
	case len(b.done) > 0:
		_, err = fmt.Fprintln(cmd.OutOrStdout(), report.Printable(what), report.Hosts(b.done))
	}
	return cmp.Or(err, b.err())
}

type batchJSON struct {
	Done   []string      `json:"done"`
	Failed []failureJSON `json:"failed"`
}

type failureJSON struct {
	Host  string `json:"host"`
	Error string `json:"error"`
}

func (b batch) json() batchJSON {
	doc := batchJSON{Done: b.done, Failed: []failureJSON{}}
	for _, failure := range b.failures {
		doc.Failed = append(doc.Failed, failureJSON{Host: failure.host, Error: failure.err.Error()})
	}
	return doc
}

// err lists every failure, with the hosts that failed alike together.
func (b batch) err() error {
	if len(b.failures) == 0 {
		return nil
	}
	if b.total == 1 {
		return b.failures[0].err
	}
	var hostsOf lists.Groups[string, string]
	for _, failure := range b.failures {
		hostsOf.Add(failure.err.Error(), failure.host)
	}
	var messages []string
	for message, hosts := range hostsOf.All() {
		messages = append(messages, "\n  "+report.Hosts(hosts)+": "+message)
	}
	return fmt.Errorf("%d of %d hosts failed:%s", b.total-len(b.done), b.total, strings.Join(messages, ""))
}
