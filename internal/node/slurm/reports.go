package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/placement/cluster"
)

// journalBytes bounds the journals of past jobs in one report, which has to be quick, and those of running jobs as well.
const journalBytes = 4 << 20

// unreported returns what the service should hear: every lease that is held, and those past ones that it lacks.
func (n *Node) unreported() ([]cluster.Lease, error) {
	live, errLive := n.jobs(liveJobs)
	ended, errEnded := n.jobs(endedJobs)
	var leases []cluster.Lease
	room, roomForHeld := journalBytes, journalBytes
	addPast := func(job jobDir, state cluster.LeaseState) {
		if room > 0 {
			leases = append(leases, n.lease(job, state, true))
			room -= len(leases[len(leases)-1].Journal)
		}
	}
	for _, job := range slices.Backward(ended) {
		addPast(job, cluster.Ended)
	}
	for _, job := range live {
		switch {
		case slices.ContainsFunc(ended, func(e jobDir) bool { return e.id == job.id }):
			// It ended between the two listings.
		case !job.has(idleFile):
			// Each must be named, or it would count as lost. A journal that does not fit follows at the job's end.
			leases = append(leases, n.lease(job, cluster.Held, roomForHeld > 0))
			roomForHeld -= len(leases[len(leases)-1].Journal)
		case !job.has(reportedFile):
			addPast(job, cluster.Idle)
		}
	}
	return leases, cmp.Or(errLive, errEnded)
}

// report tells the service of the node's leases. Reports take turns, since an
// old one that arrived late would end the leases that it does not name.
func (n *Node) report(ctx context.Context, server client.Client, more ...cluster.Lease) error {
	turn := flock.New(n.path("report.lock"))
	defer turn.Close()
	if _, err := turn.TryLockContext(ctx, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("another hook is still waiting for it (%w)", err)
	}
	leases, err := n.unreported()
	if err != nil {
		return err
	}
	if err := server.ReportLeases(ctx, n.Host, append(leases, more...)); err != nil {
		return err
	}
	// If a lease cannot be marked as reported, it is reported again, which does no harm.
	for _, lease := range leases {
		switch lease.State {
		case cluster.Ended:
			_ = os.RemoveAll(n.job(endedJobs, lease.Job).dir)
		case cluster.Idle:
			_ = os.WriteFile(n.job(liveJobs, lease.Job).path(reportedFile), nil, 0o644)
		default:
		}
	}
	return nil
}

// Follow is the agent's part. Until ctx ends it tells the service which ports
// running jobs have taken, and ends the leases that no hook comes to end.
func (n *Node) Follow(ctx context.Context, server client.Client, every time.Duration, log *slog.Logger) {
	steps := n.newProcesses()
	var told, trouble string
	for tick := time.Tick(every); ; {
		steps.forget()
		err := CheckTrusted(n.path(liveJobs))
		if err == nil {
			err = cmp.Or(n.sweep(steps), n.reportChanges(ctx, server, &told))
		}
		if err == nil {
			trouble = ""
		} else if err.Error() != trouble && ctx.Err() == nil {
			trouble = err.Error()
			log.Warn("cannot report leases, and will keep trying", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

// reportChanges reports the leases if they differ from told, the summary of the last report. That is empty at first,
// so the first call always reports, even that there are no leases.
func (n *Node) reportChanges(ctx context.Context, server client.Client, told *string) error {
	leases, err := n.unreported()
	now := "leases:"
	for _, lease := range leases {
		now += fmt.Sprintln(lease.Job, lease.State, n.job(liveJobs, lease.Job).modified(journalFile))
	}
	if err != nil || now == *told {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	if err = n.report(ctx, server); err == nil {
		*told = now
	}
	return err
}
