//go:build linux

package store_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cluster"
)

// largeValues goes past the 1.5 MiB and the 128 operations that etcd takes in one request.
func largeValues(s *subject) {
	const large = 2 << 20
	plan, node := s.paddedPlan("a1", large), s.node.WithOwnCards()
	node.Cards[0].LocalitySetBy = strings.Repeat("x", large)
	record := registrytest.Record("n1", node)
	record.Agent.Fingerprint = strings.Repeat("y", large)
	var leases []cluster.Lease
	for i := range 300 {
		leases = append(leases, held(1, fmt.Sprint("n", i)))
	}
	leases[0].Journal = bytes.Repeat([]byte("z"), registry.MaxJournalBytes)
	testenv.Must(s, s.store.PutPlan(s.Context(), plan))
	s.set("n1", record)
	s.putLeases(leases...)
	for range 2 {
		s.expect("n1", record)
		if got, err := s.store.JobLeases(s.Context(), 1, ""); len(got) != len(leases) || !slices.ContainsFunc(got, func(l cluster.Lease) bool { return bytes.Equal(l.Journal, leases[0].Journal) }) {
			s.Errorf("got %d leases and %v, want %d with the journal", len(got), err, len(leases))
		}
		if got, err := s.store.Plan(s.Context(), plan.ID); err != nil || registrytest.Diff(plan, got) != "" {
			s.Errorf("the plan did not come back whole: %v", err)
		}
		s.reopen()
	}
}

// outdatedTopology stands for one that was valid when it was kept.
func outdatedTopology(s *subject) {
	node := s.node.WithOwnCards()
	node.Cards[0].Ports[0].Device = "no longer allowed"
	if node.Validate() == nil {
		s.Fatal("the topology is valid")
	}
	s.set("n1", registrytest.Record("n1", node))
	s.reopen()
	s.expect("n1", registrytest.Record("n1", node))
}
