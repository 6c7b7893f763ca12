package server

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/fleet"
)

// newLane returns turns at half of the CPUs. Go runs goroutines in order of arrival, so a
// cluster that boots would otherwise put thousands of them before each step of a plan.
// No turn lasts while its holder waits for a client or the store.
func newLane() *semaphore.Weighted { return semaphore.NewWeighted(int64(laneWidth())) }

func laneWidth() int { return max(1, runtime.GOMAXPROCS(0)/2) }

// inTurn waits for a turn, and returns a fleet that ends it on going to write, so that
// writes still share commits. The caller must end the turn too, in case there is no write.
func inTurn(ctx context.Context, lane *semaphore.Weighted, nodes fleet.Fleet) (_ *fleet.Fleet, endTurn func(), _ error) {
	if err := lane.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	endTurn = sync.OnceFunc(func() { lane.Release(1) })
	nodes.Store = turnEnder{nodes.Store, endTurn}
	return &nodes, endTurn, nil
}

type turnEnder struct {
	fleet.Store
	endTurn func()
}

func (s turnEnder) Update(ctx context.Context, name string, change fleet.Change) (*fleet.Record, error) {
	s.endTurn()
	return s.Store.Update(ctx, name, change)
}
