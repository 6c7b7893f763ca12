package etcdstore

import (
	"context"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement"
)

func (s *etcdStore) PutPlan(ctx context.Context, plan *placement.Plan) error {
	encoded, err := s.mirror.retention.Encode(plan, time.Now())
	if err != nil {
		return err
	}
	err = s.keys.write(ctx, func(t *transaction) error {
		if err := t.put(ctx, keyOf(store.Plans, plan.ID), encoded.PlanData); err != nil {
			return err
		}
		return t.put(ctx, keyOf(store.PlanHeaders, plan.ID), encoded.HeaderData)
	})
	if err == nil {
		_ = s.dropSurplusPlans(ctx) // The plan is kept. The next plan or the upkeep tries again.
	}
	return err
}

// dropSurplusPlans needs no guard: plans never change, and every server picks the same ones.
func (s *etcdStore) dropSurplusPlans(ctx context.Context) error {
	var surplus []string
	list := func(c *contents) { surplus = c.plans.Surplus(c.plans.KeptSince(time.Now())) }
	if err := s.mirror.current(ctx, list); err != nil || surplus == nil {
		return err
	}
	s.evicting.Lock()
	defer s.evicting.Unlock()
	s.mirror.recent(list)
	return writeAll(ctx, s.keys, surplus, func(t *transaction, id string) error {
		t.remove(keyOf(store.Plans, id))
		t.removeRaw(keyOf(store.PlanHeaders, id))
		return nil
	})
}

func (s *etcdStore) Plan(ctx context.Context, id string) (*placement.Plan, error) {
	var kept bool
	if err := s.mirror.current(ctx, func(c *contents) { kept = c.plans.Has(id, time.Now()) }); !kept {
		return nil, err
	}
	data, err := s.read(ctx, store.Plans, id)
	if data == nil {
		return nil, err
	}
	return stored.DecodePlan(data)
}
