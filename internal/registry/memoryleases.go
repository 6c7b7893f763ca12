package registry

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/placement/cluster"
)

// memoryLeases is the LeaseStore of a Memory. Each call passes over all leases, as a process has few.
type memoryLeases struct {
	leasesMu sync.Mutex
	leases   map[leaseKey]cluster.Lease
}

type leaseKey struct {
	job  cluster.JobID
	host string
}

// PutLeases implements Store.
func (m *memoryLeases) PutLeases(_ context.Context, leases []cluster.Lease) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	if m.leases == nil {
		m.leases = map[leaseKey]cluster.Lease{}
	}
	for _, lease := range leases {
		m.leases[leaseKey{lease.Job, lease.Host}] = lease
	}
	return nil
}

// leasesOn returns a host's leases, or every host's for "".
func (m *memoryLeases) leasesOn(host string) []cluster.Lease {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(m.leases)), func(l cluster.Lease) bool { return host != "" && l.Host != host })
}

// HeldLeases implements Store.
func (m *memoryLeases) HeldLeases(_ context.Context, host string) (held []cluster.Lease, err error) {
	for _, lease := range m.leasesOn(host) {
		if lease.Journal = nil; lease.State == cluster.Held {
			held = append(held, lease)
		}
	}
	return held, nil
}

// JobLeases implements Store.
func (m *memoryLeases) JobLeases(_ context.Context, job cluster.JobID, host string) ([]cluster.Lease, error) {
	return slices.DeleteFunc(m.leasesOn(host), func(l cluster.Lease) bool { return l.Job != job }), nil
}

// EndedJobs implements Store.
func (m *memoryLeases) EndedJobs(_ context.Context, since time.Time) (jobs []cluster.JobID, err error) {
	for _, lease := range m.leasesOn("") {
		if lease.State != cluster.Held && !lease.EndedAt.Before(since) {
			jobs = append(jobs, lease.Job)
		}
	}
	slices.Sort(jobs)
	return slices.Compact(jobs), nil
}

// DropLeases implements Store.
func (m *memoryLeases) DropLeases(_ context.Context, before time.Time) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	maps.DeleteFunc(m.leases, func(_ leaseKey, l cluster.Lease) bool { return l.State != cluster.Held && l.EndedAt.Before(before) })
	return nil
}
