package registry

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// memoryLeases is the LeaseStore of a Memory.
type memoryLeases struct {
	leasesMu sync.Mutex
	// byJob holds every lease under its job and host, and heldOn the jobs that each host holds.
	byJob  map[JobID]map[string]Lease
	heldOn map[string]map[JobID]bool
	// firstEnd, unless nil, is a time before which no lease ended. It spares DropLeases a search on every report.
	firstEnd *time.Time
}

// PutLeases implements Store.
func (m *memoryLeases) PutLeases(_ context.Context, leases []Lease) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	if m.byJob == nil {
		m.byJob, m.heldOn = map[JobID]map[string]Lease{}, map[string]map[JobID]bool{}
	}
	for _, lease := range leases {
		if m.byJob[lease.Job] == nil {
			m.byJob[lease.Job] = map[string]Lease{}
		}
		if m.heldOn[lease.Host] == nil {
			m.heldOn[lease.Host] = map[JobID]bool{}
		}
		if m.byJob[lease.Job][lease.Host] = lease; lease.State == Held {
			m.heldOn[lease.Host][lease.Job] = true
			continue
		}
		delete(m.heldOn[lease.Host], lease.Job)
		if m.firstEnd == nil || lease.EndedAt.Before(*m.firstEnd) {
			m.firstEnd = new(lease.EndedAt)
		}
	}
	return nil
}

// HeldLeases implements Store.
func (m *memoryLeases) HeldLeases(_ context.Context, host string) (held []Lease, err error) {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	hosts := []string{host}
	if host == "" {
		hosts = slices.Collect(maps.Keys(m.heldOn))
	}
	for _, host := range hosts {
		for job := range m.heldOn[host] {
			lease := m.byJob[job][host]
			lease.Journal = nil
			held = append(held, lease)
		}
	}
	return held, nil
}

// JobLeases implements Store.
func (m *memoryLeases) JobLeases(_ context.Context, job JobID) ([]Lease, error) {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	return slices.Collect(maps.Values(m.byJob[job])), nil
}

// EndedJobs implements Store.
func (m *memoryLeases) EndedJobs(_ context.Context, since time.Time) (jobs []JobID, err error) {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	for job, leases := range m.byJob {
		for _, lease := range leases {
			if lease.State != Held && !lease.EndedAt.Before(since) {
				jobs = append(jobs, job)
				break
			}
		}
	}
	slices.Sort(jobs)
	return jobs, nil
}

// DropLeases implements Store.
func (m *memoryLeases) DropLeases(_ context.Context, before time.Time) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	if m.firstEnd == nil || !m.firstEnd.Before(before) {
		return nil
	}
	m.firstEnd = nil
	for job, leases := range m.byJob {
		for host, lease := range leases {
			switch {
			case lease.State == Held:
			case lease.EndedAt.Before(before):
				delete(leases, host)
			case m.firstEnd == nil || lease.EndedAt.Before(*m.firstEnd):
				m.firstEnd = new(lease.EndedAt)
			}
		}
		if len(leases) == 0 {
			delete(m.byJob, job)
		}
	}
	return nil
}
