//go:build linux

package store_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// testWithRetention is testAll, and the tests of retention besides.
func testWithRetention(t *testing.T, newPlace place) {
	testAll(t, newPlace)
	for name, c := range map[string]struct {
		retention store.Retention
		test      func(*subject)
	}{
		"a user's own oldest plans make way":     {store.Retention{OwnerBytes: 3.5 * unit}, ownerQuota},
		"the largest user makes way for all":     {store.Retention{TotalBytes: 4.5 * unit}, totalQuota},
		"a plan past the quota is refused":       {store.Retention{OwnerBytes: unit / 2}, planPastQuota},
		"plans expire":                           {store.Retention{MaxAge: 50 * time.Millisecond}, expiry},
		"a user's ended leases have a quota too": {store.Retention{OwnerBytes: 1.5 * unit}, leaseQuota},
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{T: t, open: newPlace(t, c.retention)}
			s.reopen()
			c.test(s)
		})
	}
}

// unit is about the size of a padded plan, which dwarfs what a store adds.
const unit = 100_000

// paddedPlan belongs to the owner whose initial starts its ID.
func (s *subject) paddedPlan(id string, bytes int) *placement.Plan {
	plan := registrytest.Plan(s, registrytest.DualRail, registrytest.Job(s, "n1"))
	plan.ID, plan.Owner, plan.Stale = id, id[:1], []string{strings.Repeat("x", bytes)}
	return plan
}

func (s *subject) hasPlan(id string) bool {
	plan, err := s.store.Plan(s.Context(), id)
	testenv.Must(s, err)
	return plan != nil
}

// expectKept puts plans in order, reopening the store half way, and checks which are left.
func (s *subject) expectKept(put, want string) {
	s.Helper()
	ids := strings.Fields(put)
	for i, id := range ids {
		if i == len(ids)/2 {
			s.reopen()
		}
		testenv.Must(s, s.store.PutPlan(s.Context(), s.paddedPlan(id, unit)))
	}
	for range 2 {
		if got := strings.Join(slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !s.hasPlan(id) }), " "); got != want {
			s.Errorf("of %s the store kept %s, want %s", put, got, want)
		}
		s.reopen()
	}
}

func ownerQuota(s *subject) { s.expectKept("b1 a1 a2 a3 a4 a5 b2", "b1 a3 a4 a5 b2") }
func totalQuota(s *subject) { s.expectKept("b1 a1 a2 a3 a4 a5 c1", "b1 a4 a5 c1") }

func planPastQuota(s *subject) {
	testenv.Must(s, s.store.PutPlan(s.Context(), s.paddedPlan("a1", 1)))
	if err := s.store.PutPlan(s.Context(), s.paddedPlan("a2", unit)); !errors.Is(err, fault.TooLarge) || !s.hasPlan("a1") || s.hasPlan("a2") {
		s.Errorf("got %v, want a refusal that costs no other plan", err)
	}
}

func expiry(s *subject) {
	testenv.Must(s, s.store.PutPlan(s.Context(), s.paddedPlan("a1", 1)))
	time.Sleep(60 * time.Millisecond)
	if s.hasPlan("a1") {
		s.Error("a plan outlived its time")
	}
}

func leaseQuota(s *subject) {
	withJournal := func(host, user string, state cluster.LeaseState, endedAt time.Time) cluster.Lease {
		lease := over(held(1, host), state, endedAt)
		lease.User, lease.Journal = user, bytes.Repeat([]byte("j"), unit)
		return lease
	}
	kept := []cluster.Lease{withJournal("n1", "bob", cluster.Ended, hour(2)), withJournal("n2", "ada", cluster.Held, time.Time{}), withJournal("n3", "ada", cluster.Ended, hour(4))}
	s.putLeases(append(slices.Clone(kept), withJournal("n4", "ada", cluster.Ended, hour(3)))...)
	testenv.Must(s, s.store.DropLeases(s.Context(), hour(1)))
	s.reopen()
	s.expectLeases(kept...)(s.store.JobLeases(s.Context(), 1, ""))
}
