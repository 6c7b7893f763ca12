package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// PutPlan implements registry.Store. It refuses a plan that there could never be room for.
func (s *Store) PutPlan(ctx context.Context, plan *placement.Plan) error {
	data, planErr := encodePlan(plan)
	listed := header{owner: plan.Owner, keptAt: time.Now(), size: int64(len(data))}
	listing, headerErr := listed.encode()
	if err := cmp.Or(planErr, headerErr); err != nil {
		return fmt.Errorf("cannot encode the plan: %w", err)
	}
	for _, bound := range []int64{s.retention.OwnerBytes, s.retention.TotalBytes} {
		if over(listed.cost(), bound) {
			return fault.TooLarge.Errorf("the plan takes %d KiB, past the limit of %d KiB that the server keeps for a user; raise railyardd's --user-quota and --total-quota", listed.cost()>>10, bound>>10)
		}
	}
	if _, err := s.backend.Commit(ctx, Write{Entries: []Entry{put(Plans, plan.ID, data), put(PlanHeaders, plan.ID, listing)}}); err != nil {
		return err
	}
	_ = s.dropSurplusPlans(ctx) // The plan is kept. The next plan or Sweep tries again.
	return nil
}

func (s *Store) dropSurplusPlans(ctx context.Context) error {
	return s.dropAlone(ctx, &s.droppingPlans, func(x *Index) (writes []Write) {
		for _, id := range x.plans.surplus(s.retention, s.retention.keptSince()) {
			writes = append(writes, Write{Entries: []Entry{deletion(Plans, id), deletion(PlanHeaders, id)}})
		}
		return writes
	})
}

// Plan implements registry.Store.
func (s *Store) Plan(ctx context.Context, id string) (*placement.Plan, error) {
	var listed *header
	if err := s.view(ctx, func(x *Index) { listed = x.plans.headers[id] }); listed == nil || listed.keptAt.Before(s.retention.keptSince()) {
		return nil, err
	}
	found, err := s.backend.Range(ctx, Plans, id, id+justPast)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return decodePlan(found[0].Value)
}
