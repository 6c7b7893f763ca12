package registry

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// memoryLeases is the LeaseStore of a Memory. Each call passes over all leases, as a process has few.
type memoryLeases struct {
	leasesMu sync.Mutex
	leases   map[leaseKey]Lease
}

type leaseKey struct {
	job  JobID
	host string
}

// PutLeases implements Store.
func (m *memoryLeases) PutLeases(_ context.Context, leases []Lease) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	if m.leases == nil {
		m.leases = map[leaseKey]Lease{}
	}
	for _, lease := range leases {
		m.leases[leaseKey{lease.Job, lease.Host}] = lease
	}
	return nil
}

// leasesOn returns a host's leases, or every host's for "".
func (m *memoryLeases) leasesOn(host string) []Lease {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(m.leases)), func(l Lease) bool { return host != "" && l.Host != host })
}

// HeldLeases implements Store.
func (m *memoryLeases) HeldLeases(_ context.Context, host string) (held []Lease, err error) {
	for _, lease := range m.leasesOn(host) {
		if lease.Journal = nil; lease.State == Held {
			held = append(held, lease)
		}
	}
	return held, nil
}

// JobLeases implements Store.
func (m *memoryLeases) JobLeases(_ context.Context, job JobID, host string) ([]Lease, error) {
	return slices.DeleteFunc(m.leasesOn(host), func(l Lease) bool { return l.Job != job }), nil
}

// EndedJobs implements Store.
func (m *memoryLeases) EndedJobs(_ context.Context, since time.Time) (jobs []JobID, err error) {
	for _, lease := range m.leasesOn("") {
		if lease.State != Held && !lease.EndedAt.Before(since) {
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
	maps.DeleteFunc(m.leases, func(_ leaseKey, l Lease) bool { return l.State != Held && l.EndedAt.Before(before) })
	return nil
}
