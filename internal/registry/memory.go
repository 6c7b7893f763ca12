package registry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// memoryPlans is how many of the latest plans a Memory keeps.
const memoryPlans = 256

// Memory is a Store that ends with the process. The zero value is empty.
type Memory struct {
	Table
	memoryLeases
	mu sync.Mutex
	// topologies lets like hosts share one, for as long as any has it.
	topologies map[Digest]weak.Pointer[topology.Node]
	plans      []*placement.Plan
}

// Update implements Store.
func (m *Memory) Update(ctx context.Context, name string, change Change) (*Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	record, err := change(m.Get(name))
	if err != nil {
		return nil, err
	}
	if record != nil {
		if m.topologies == nil {
			m.topologies = map[Digest]weak.Pointer[topology.Node]{}
		}
		record = new(*record)
		record.Topology = cmp.Or(m.topologies[record.Digest].Value(), record.Topology)
		m.topologies[record.Digest] = weak.Make(record.Topology)
	}
	m.Set(name, record)
	return record, nil
}

// Confirm implements Store.
func (m *Memory) Confirm(_ context.Context, name string, agent Agent, at time.Time) (bool, error) {
	return m.Hear(name, agent, at), nil
}

// AllRecords implements Store.
func (m *Memory) AllRecords(context.Context) ([]*Record, error) { return m.All(), nil }

// PutPlan implements Store.
func (m *Memory) PutPlan(_ context.Context, plan *placement.Plan) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.plans) == memoryPlans {
		m.plans = slices.Delete(m.plans, 0, 1)
	}
	m.plans = append(m.plans, plan)
	return nil
}

// Plan implements Store.
func (m *Memory) Plan(_ context.Context, id string) (*placement.Plan, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, plan := range m.plans {
		if plan.ID == id {
			return plan, nil
		}
	}
	return nil, nil
}
