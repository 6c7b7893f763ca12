package ledger

import (
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
)

// Leases lists the leases in a store. It is safe for concurrent use, and starts empty.
type Leases struct {
	// Ended dates each lease from its end, and charges it to the job's user, who wrote its journal.
	Ended Ledger

	mu sync.Mutex
	// held is by host and then ID, and hosts leads from an ID to its host.
	held  map[string]map[string]registry.Lease
	hosts map[string]string
}

// LoadHeld lists an encoded lease as held.
func (l *Leases) LoadHeld(id string, data []byte) error {
	lease, err := stored.DecodeLease(data)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held, l.hosts = map[string]map[string]registry.Lease{}, map[string]string{}
	}
	if l.held[lease.Host] == nil {
		l.held[lease.Host] = map[string]registry.Lease{}
	}
	l.held[lease.Host][id], l.hosts[id] = lease, lease.Host
	return nil
}

// RemoveHeld is no error for a lease that is not listed as held.
func (l *Leases) RemoveHeld(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	host := l.hosts[id]
	delete(l.hosts, id)
	if delete(l.held[host], id); len(l.held[host]) == 0 {
		delete(l.held, host)
	}
}

// Held returns a host's held leases, or every host's for "".
func (l *Leases) Held(host string) (leases []registry.Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if host == "" {
		for id, host := range l.hosts {
			leases = append(leases, l.held[host][id])
		}
	}
	for _, lease := range l.held[host] {
		leases = append(leases, lease)
	}
	return leases
}

// EndedJobs returns, in order, the jobs with a lease that ended at or after a time.
func (l *Leases) EndedJobs(since time.Time) (jobs []registry.JobID) {
	for _, header := range l.Ended.All() {
		if !header.KeptAt.Before(since) {
			jobs = append(jobs, stored.JobOfLease(header.ID))
		}
	}
	return slices.Compact(jobs)
}

// IDs returns those of all leases, in order.
func (l *Leases) IDs() (ids []string) {
	for _, header := range l.Ended.All() {
		ids = append(ids, header.ID)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.hosts {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids
}
