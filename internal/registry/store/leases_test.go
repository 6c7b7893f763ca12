//go:build linux

package store_test

import (
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cluster"
)

func held(job cluster.JobID, host string) cluster.Lease {
	return cluster.Lease{Job: job, Host: host, User: "ada", CPUs: 4, State: cluster.Held, GrantedAt: hour(1), Claim: []byte("claim")}
}

func over(lease cluster.Lease, state cluster.LeaseState, at time.Time) cluster.Lease {
	lease.State, lease.EndedAt = state, at
	return lease
}

func hour(n int) time.Time { return time.Date(2026, 3, 1, n, 0, 0, 0, time.UTC) }

func (s *subject) putLeases(leases ...cluster.Lease) {
	s.Helper()
	testenv.Must(s, s.store.PutLeases(s.Context(), leases))
}

// expectLeases returns the check of a store's answer.
func (s *subject) expectLeases(want ...cluster.Lease) func([]cluster.Lease, error) {
	return func(got []cluster.Lease, err error) {
		s.Helper()
		testenv.Must(s, err)
		slices.SortFunc(got, registry.CompareLeases)
		if diff := registrytest.Diff(want, got); len(want)+len(got) > 0 && diff != "" {
			s.Error(diff)
		}
	}
}

func wholeLease(s *subject) {
	first, second := over(held(7, "n1"), cluster.Ended, hour(2)), held(7, "n2")
	first.Note, first.Journal = "a note", []byte("any\x00\xffbytes")
	s.putLeases(held(7, "n1"), second, held(7<<8, "n1"))
	s.putLeases(first, held(9, "n1"), held(9, "n10"))
	s.putLeases()
	s.reopen()
	s.expectLeases(first, second)(s.store.JobLeases(s.Context(), 7, ""))
	s.expectLeases()(s.store.JobLeases(s.Context(), 8, ""))
	s.expectLeases(held(9, "n1"))(s.store.JobLeases(s.Context(), 9, "n1"))
	s.expectLeases()(s.store.JobLeases(s.Context(), 9, "n"))
}

func heldLeases(s *subject) {
	withJournal := held(2, "n1")
	withJournal.Journal = []byte("journal")
	s.putLeases(held(1, "n1"), withJournal, held(2, "n10"), held(3, "n1"))
	s.putLeases(over(held(1, "n1"), cluster.Ended, hour(2)), over(held(3, "n1"), cluster.Idle, hour(2)))
	s.reopen()
	s.expectLeases(held(2, "n1"))(s.store.HeldLeases(s.Context(), "n1"))
	s.expectLeases(held(2, "n1"), held(2, "n10"))(s.store.HeldLeases(s.Context(), ""))
	s.putLeases(over(held(10, "n1"), cluster.Ended, hour(3)), over(held(10, "n2"), cluster.Ended, hour(4)))
	for since, want := range map[time.Time][]cluster.JobID{hour(2): {1, 3, 10}, hour(4): {10}, hour(5): nil} {
		if got, err := s.store.EndedJobs(s.Context(), since); err != nil || !slices.Equal(got, want) {
			s.Errorf("ended since %v: got %v, %v; want %v", since, got, err, want)
		}
	}
}

func droppedLeases(s *subject) {
	late := over(held(1, "n3"), cluster.Ended, hour(3))
	s.putLeases(over(held(1, "n1"), cluster.Ended, hour(2)), over(held(1, "n2"), cluster.Idle, hour(2)), over(late, cluster.Idle, hour(2)),
		over(held(1, "n4"), cluster.Idle, hour(2)))
	// An earlier end does not count against a lease that was taken up again.
	s.putLeases(held(1, "n2"), late)
	testenv.Must(s, s.store.DropLeases(s.Context(), hour(3)))
	s.reopen()
	s.expectLeases(held(1, "n2"), late)(s.store.JobLeases(s.Context(), 1, ""))
}
