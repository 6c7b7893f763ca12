package registry

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Plan plans a job and keeps the plan under a new ID.
func (reg *Registry) Plan(ctx context.Context, job placement.Job) (*placement.Plan, error) {
	plan, err := reg.Draft(ctx, job)
	if err != nil {
		return nil, err
	}
	return reg.Keep(ctx, plan)
}

// Draft plans a job for the caller. The plan has no ID.
func (reg *Registry) Draft(ctx context.Context, job placement.Job) (*placement.Plan, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	names := make([]string, len(job.Hosts))
	for i, host := range job.Hosts {
		names[i] = host.Name
	}
	records, err := reg.records(ctx, names)
	if err == nil {
		err = nameAsAsked(records, names)
	}
	if err != nil {
		return nil, err
	}
	topologies, labels, err := reg.jobTopologies(ctx, records)
	if err != nil {
		return nil, err
	}
	plan, err := placement.Solve(ctx, job, topologies)
	if err != nil {
		return nil, err
	}
	plan.Owner, plan.Labels = caller.From(ctx).ID(), labels
	setFreshness(plan, records, reg.now())
	return plan, nil
}

// Keep stores a copy of a draft under a new ID, and returns that copy.
func (reg *Registry) Keep(ctx context.Context, draft *placement.Plan) (*placement.Plan, error) {
	plan := *draft
	plan.ID = newPlanID(reg.now())
	if err := reg.Store.PutPlan(ctx, &plan); err != nil {
		return nil, err
	}
	return &plan, nil
}

// setFreshness looks only at the hosts that got ranks. An unknown time counts as the oldest.
func setFreshness(plan *placement.Plan, records []*Record, now time.Time) {
	byName := make(map[string]*Record, len(records))
	for _, record := range records {
		byName[record.Name] = record
	}
	for i, host := range plan.Hosts {
		record := byName[host.Host]
		if i == 0 || record.ObservedAt.Before(plan.Oldest.At) {
			plan.Oldest = placement.Observation{Host: record.Name, At: record.ObservedAt}
		}
		if record.stale(now) {
			plan.Stale = append(plan.Stale, record.Name)
		}
	}
}

// newPlanID starts with the time, so that IDs sort by age, and is random after
// that, so that servers that share a store need not agree on a counter.
func newPlanID(now time.Time) string {
	id := binary.BigEndian.AppendUint32(nil, uint32(now.Unix()))
	return hex.EncodeToString(binary.BigEndian.AppendUint64(id, rand.Uint64())[:10])
}

// StoredPlan returns a kept plan.
func (reg *Registry) StoredPlan(ctx context.Context, id string) (*placement.Plan, error) {
	plan, err := reg.Store.Plan(ctx, id)
	if err == nil && plan == nil {
		err = fault.NotFound.Errorf("no plan has the ID %.64q; it may have expired, so check the ID, or plan the job again", id)
	}
	return plan, err
}

// Explain explains one rank of a kept plan. device is a device or port name, or empty for every port.
func (reg *Registry) Explain(ctx context.Context, planID string, rank int, device string) (*explain.Explanation, error) {
	plan, err := reg.StoredPlan(ctx, planID)
	if err != nil {
		return nil, err
	}
	return explain.Rank(plan, rank, device)
}
