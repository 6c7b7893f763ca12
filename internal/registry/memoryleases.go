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
	byJob         map[JobID]map[string]Lease
	heldOn        map[string]map[JobID]bool
	droppedBefore time.Time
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
		} else {
			delete(m.heldOn[lease.Host], lease.Job)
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
func (m *memoryLeases) JobLeases(_ context.Context, job JobID, host string) ([]Lease, error) {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	if host == "" {
		return slices.Collect(maps.Values(m.byJob[job])), nil
	} else if lease, kept := m.byJob[job][host]; kept {
		return []Lease{lease}, nil
	}
	return nil, nil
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

// DropLeases implements Store. Every report calls it, so it searches at most once a minute.
func (m *memoryLeases) DropLeases(_ context.Context, before time.Time) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	if before.Sub(m.droppedBefore) < time.Minute {
		return nil
	}
	m.droppedBefore = before
	for job, leases := range m.byJob {
		maps.DeleteFunc(leases, func(_ string, l Lease) bool { return l.State != Held && l.EndedAt.Before(before) })
		if len(leases) == 0 {
			delete(m.byJob, job)
		}
	}
	return nil
}
