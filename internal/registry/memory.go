package registry

import (
	"context"
	"slices"
	"sync"

	"github.com/railyard-hpc/railyard/placement"
)

// memoryPlans is how many of the latest plans a Memory keeps.
const memoryPlans = 256

// Memory is a Store that ends with the process. The zero value is empty.
type Memory struct {
	Table
	memoryLeases
	updateMu sync.Mutex
	plansMu  sync.Mutex
	plans    []*placement.Plan
}

// Update implements Store.
func (m *Memory) Update(ctx context.Context, name string, change Change) (*Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.updateMu.Lock()
	defer m.updateMu.Unlock()
	record, err := change(m.Get(name))
	if err != nil {
		return nil, err
	}
	m.Set(name, record)
	return record, nil
}

// PutPlan implements Store.
func (m *Memory) PutPlan(_ context.Context, plan *placement.Plan) error {
	m.plansMu.Lock()
	defer m.plansMu.Unlock()
	if len(m.plans) == memoryPlans {
		m.plans = slices.Delete(m.plans, 0, 1)
	}
	m.plans = append(m.plans, plan)
	return nil
}

// Plan implements Store.
func (m *Memory) Plan(_ context.Context, id string) (*placement.Plan, error) {
	m.plansMu.Lock()
	defer m.plansMu.Unlock()
	for _, plan := range m.plans {
		if plan.ID == id {
			return plan, nil
		}
	}
	return nil, nil
}
