package server

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/registry"
)

// newLane returns turns at half of the CPUs. Go runs goroutines in order of arrival, so a
// cluster that boots would otherwise put thousands of them before each step of a plan.
// No turn lasts while its holder waits for a client or the store.
func newLane() *semaphore.Weighted { return semaphore.NewWeighted(int64(laneWidth())) }

func laneWidth() int { return max(1, runtime.GOMAXPROCS(0)/2) }

// inTurn waits for a turn, and returns a registry that ends it on going to write, so that
// writes still share commits. The caller must end the turn too, in case there is no write.
func inTurn(ctx context.Context, lane *semaphore.Weighted, nodes registry.Registry) (_ *registry.Registry, endTurn func(), _ error) {
	if err := lane.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	endTurn = sync.OnceFunc(func() { lane.Release(1) })
	nodes.Store = turnEnder{nodes.Store, endTurn}
	return &nodes, endTurn, nil
}

type turnEnder struct {
	registry.Store
	endTurn func()
}

func (s turnEnder) Update(ctx context.Context, name string, change registry.Change) (*registry.Record, error) {
	s.endTurn()
	return s.Store.Update(ctx, name, change)
}
