package registry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// DefaultRetention is how long a lease is kept after its end.
const DefaultRetention = 7 * 24 * time.Hour

// The limits on one report.
const (
	maxLeasesPerReport = 4096
	MaxClaimBytes      = 16 << 10
	MaxJournalBytes    = 1 << 20
	MaxNoteBytes       = 1024
)

// CompareLeases orders leases by job, then host.
func CompareLeases(a, b cluster.Lease) int {
	return cmp.Or(cmp.Compare(a.Job, b.Job), hostlist.Compare(a.Host, b.Host))
}

// LeaseStore keeps leases under their job and host. Lists are in any order.
type LeaseStore interface {
	// PutLeases adds or replaces leases. It need not be atomic.
	PutLeases(ctx context.Context, leases []cluster.Lease) error
	// HeldLeases lists a host's Held leases, or every host's for "", without their journals.
	HeldLeases(ctx context.Context, host string) ([]cluster.Lease, error)
	// JobLeases lists a job's lease on a host, or on every host for "", in any state.
	JobLeases(ctx context.Context, job cluster.JobID, host string) ([]cluster.Lease, error)
	// EndedJobs lists, in order, the jobs with a lease that stopped being held at or after a time.
	EndedJobs(ctx context.Context, since time.Time) ([]cluster.JobID, error)
	// DropLeases forgets the leases that stopped being held before a time. Every report calls it.
	DropLeases(ctx context.Context, before time.Time) error
}

// ReportLeases keeps a host's leases: all that it holds, and those
// that have stopped being held. A held lease that is left out, as after a reboot, has ended.
func (reg *Registry) ReportLeases(ctx context.Context, host string, leases []cluster.Lease) error {
	if err := checkLeases(host, leases); err != nil {
		return err
	}
	held, err := reg.Store.HeldLeases(ctx, host)
	if err != nil {
		return err
	}
	now := reg.now()
	leases = slices.Clone(leases)
	for _, old := range held {
		if slices.ContainsFunc(leases, func(l cluster.Lease) bool { return l.Job == old.Job }) {
			continue
		}
		whole, err := reg.Store.JobLeases(ctx, old.Job, host)
		if err != nil {
			return err
		}
		for _, lost := range whole {
			lost.State, lost.Note = cluster.Ended, "the host lost the lease, as in a reboot"
			leases = append(leases, lost)
		}
	}
	for i := range leases {
		switch lease := &leases[i]; {
		case lease.State == cluster.Held:
			lease.EndedAt = time.Time{}
		case lease.EndedAt.Before(time.Unix(0, 0)) || lease.EndedAt.After(now):
			lease.EndedAt = now
		}
	}
	if err := reg.Store.PutLeases(ctx, leases); err != nil {
		return err
	}
	return reg.Store.DropLeases(ctx, reg.keptSince())
}

func (reg *Registry) keptSince() time.Time {
	return reg.now().Add(-cmp.Or(reg.Retention, DefaultRetention))
}

func checkLeases(host string, leases []cluster.Lease) error {
	if len(leases) > maxLeasesPerReport {
		return fault.TooLarge.Errorf("%d leases are past the limit of %d in one report; send the ended ones later", len(leases), maxLeasesPerReport)
	}
	for _, l := range leases {
		switch {
		case l.Host != host:
			return fault.Invalid.Errorf("the report of %.64q holds a lease of %.64q; let each host report its own", host, l.Host)
		case l.Job == 0 || l.CPUs < 0 || !slices.Contains([]cluster.LeaseState{cluster.Held, cluster.Idle, cluster.Ended}, l.State):
			return fault.Invalid.Errorf("a lease needs a job above 0, no negative CPUs, and the state held, idle or ended")
		case len(l.Claim) > MaxClaimBytes || len(l.Journal) > MaxJournalBytes || max(len(l.Note), len(l.User)) > MaxNoteBytes:
			return fault.TooLarge.Errorf("the lease of job %d is past a limit (claim %d, journal %d, note and user %d bytes); shorten it",
				l.Job, MaxClaimBytes, MaxJournalBytes, MaxNoteBytes)
		}
	}
	return topology.ValidateHostName(host)
}

// leasesSince lists the held leases and, unless since is zero, those that have ended since. None has its journal.
func (reg *Registry) leasesSince(ctx context.Context, since time.Time) ([]cluster.Lease, error) {
	leases, err := reg.Store.HeldLeases(ctx, "")
	if err != nil || since.IsZero() {
		return leases, err
	}
	jobs, err := reg.Store.EndedJobs(ctx, since)
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		whole, err := reg.Store.JobLeases(ctx, job, "")
		if err != nil {
			return nil, err
		}
		for _, lease := range whole {
			if lease.Journal = nil; lease.State != cluster.Held {
				leases = append(leases, lease)
			}
		}
	}
	return leases, nil
}

// Leases lists leases in order of job, then host.
func (reg *Registry) Leases(ctx context.Context, query cluster.LeaseQuery) (leases []cluster.Lease, err error) {
	if query.Job == 0 {
		leases, err = reg.leasesSince(ctx, query.Since)
	} else {
		leases, err = reg.Store.JobLeases(ctx, query.Job, "")
	}
	if err != nil {
		return nil, err
	}
	since := reg.keptSince()
	leases = slices.DeleteFunc(leases, func(l cluster.Lease) bool { return l.State != cluster.Held && l.EndedAt.Before(since) })
	slices.SortFunc(leases, CompareLeases)
	hosts := make([]string, len(leases))
	for i, lease := range leases {
		hosts[i] = lease.Host
	}
	records, err := reg.Store.Records(ctx, hosts)
	if records == nil && err != nil { // A name that has come to mean several hosts only makes its lease Unknown.
		return nil, err
	}
	now := reg.now()
	for i, record := range records {
		if leases[i].State == cluster.Held && (record == nil || record.stale(now)) {
			leases[i].State = cluster.Unknown
		}
		if !query.Journals {
			leases[i].Journal = nil
		}
	}
	return leases, nil
}
