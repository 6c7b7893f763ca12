// Package agent keeps a server's record of one node current. It polls the node's ports, reports
// when one changes or makes errors, and otherwise sends heartbeats. A node whose heartbeats stop becomes stale.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The default intervals.
const (
	DefaultPoll      = 2 * time.Second
	DefaultHeartbeat = 10 * time.Second
	DefaultRescan    = time.Minute
)

const (
	firstRetry   = 100 * time.Millisecond
	longestRetry = 2 * time.Second
)

// fabricTimeout is how long the report of a port's change may wait for the fabric's answers.
const fabricTimeout = 2 * time.Second

// Agent reports one node. Every field but Fabric and StartDelay is needed.
type Agent struct {
	Name string
	// Root is the / of the node's sys and proc.
	Root string
	// Fabric learns each port's subnet manager and leaf.
	Fabric *ibdiag.Asker
	// Report is the method of client.Client. It must not wait without end.
	Report func(ctx context.Context, name string, machine *topology.Machine, heartbeat time.Duration) error
	// Poll is how often it looks at the ports, Heartbeat how often it reports
	// although nothing changed, and Rescan how often it reads the whole machine even so.
	Poll, Heartbeat, Rescan time.Duration
	// StartDelay is the wait before the first report.
	StartDelay time.Duration
	Log        *slog.Logger
}

// Run reports until ctx ends. It fails only if the node cannot be read at the
// start, or if the first report shows that the agent is set up wrongly.
func (a *Agent) Run(ctx context.Context) error {
	var unknown string
	node := watcher{root: a.Root, rescan: a.Rescan, recount: a.Heartbeat / 2, links: links{}, complete: func(machine *topology.Machine) {
		if a.Fabric == nil {
			return
		}
		if err := a.Fabric.Learn(ctx, machine, fabricTimeout); err != nil && err.Error() != unknown {
			unknown = err.Error()
			a.Log.Info("the fabric is unknown", "cause", err)
		}
	}}
	if _, err := node.look(); err != nil {
		return err
	}
	r := reporter{Agent: a, retry: backoff.ExponentialBackOff{
		InitialInterval: firstRetry, MaxInterval: longestRetry, Multiplier: 2, RandomizationFactor: 0.5,
	}}
	if a.StartDelay > 0 {
		a.Log.Info("waiting before the first report", "delay", a.StartDelay.Round(time.Millisecond))
	}
	timer := time.NewTimer(a.StartDelay)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		}
		wait := a.Poll
		if changed, err := node.look(); err != nil {
			// No heartbeat is sent, so the node goes stale rather than look current with old facts.
			r.complain("cannot read the node", err)
		} else {
			if err := r.reportIfDue(ctx, node.machine, changed); err != nil {
				return err
			}
			wait = min(wait, time.Until(r.due))
		}
		timer.Reset(wait)
	}
}

// reporter decides when to report, and logs a failure or a recovery only once.
type reporter struct {
	*Agent
	due   time.Time
	retry backoff.ExponentialBackOff
	// reported is set by the first report that gets through.
	reported bool
	// trouble is the latest complaint, until a report gets through.
	trouble string
}

func (r *reporter) reportIfDue(ctx context.Context, machine *topology.Machine, changed bool) error {
	if !changed && time.Now().Before(r.due) {
		return nil
	}
	err := r.Report(ctx, r.Name, machine, r.Heartbeat)
	switch {
	case err == nil:
		if changed || !r.reported || r.trouble != "" {
			r.Log.Info("reported", "host", r.Name, "ports", portSummary(machine))
		}
		r.reported, r.trouble, r.due = true, "", time.Now().Add(r.Heartbeat)
		r.retry.Reset()
	case !r.reported && errors.Is(err, fault.Invalid):
		return err
	case ctx.Err() == nil:
		r.complain("cannot report, and will keep trying", err)
		r.due = time.Now().Add(r.retry.NextBackOff())
	}
	return nil
}

func (r *reporter) complain(message string, err error) {
	if err.Error() != r.trouble {
		r.trouble = err.Error()
		r.Log.Warn(message, "error", err)
	}
}
