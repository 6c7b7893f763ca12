package registry

import (
	"context"
	"slices"
	"sync"
	"time"
)

// memoryLeases is the LeaseStore of a Memory.
type memoryLeases struct {
	leasesMu sync.Mutex
	leases   []Lease
}

// PutLeases implements Store.
func (m *memoryLeases) PutLeases(_ context.Context, leases []Lease) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	for _, lease := range leases {
		if at, found := slices.BinarySearchFunc(m.leases, lease, CompareLeases); found {
			m.leases[at] = lease
		} else {
			m.leases = slices.Insert(m.leases, at, lease)
		}
	}
	return nil
}

// HeldLeases implements Store.
func (m *memoryLeases) HeldLeases(_ context.Context, host string) ([]Lease, error) {
	held := m.without(func(l Lease) bool { return l.State != Held || host != "" && l.Host != host })
	for i := range held {
		held[i].Journal = nil
	}
	return held, nil
}

// JobLeases implements Store.
func (m *memoryLeases) JobLeases(_ context.Context, job JobID) ([]Lease, error) {
	return m.without(func(l Lease) bool { return l.Job != job }), nil
}

// EndedJobs implements Store.
func (m *memoryLeases) EndedJobs(_ context.Context, since time.Time) (jobs []JobID, err error) {
	for _, lease := range m.without(func(l Lease) bool { return l.State == Held || l.EndedAt.Before(since) }) {
		jobs = append(jobs, lease.Job)
	}
	return slices.Compact(jobs), nil
}

// DropLeases implements Store.
func (m *memoryLeases) DropLeases(_ context.Context, before time.Time) error {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	m.leases = slices.DeleteFunc(m.leases, func(l Lease) bool { return l.State != Held && l.EndedAt.Before(before) })
	return nil
}

func (m *memoryLeases) without(unwanted func(Lease) bool) []Lease {
	m.leasesMu.Lock()
	defer m.leasesMu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.leases), unwanted)
}
