package server

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// What one caller may use of the server. Past the first two it is refused, and past
// the others its calls wait for each other. The first three do not hold for admins.
const (
	maxConnections = 2048
	maxCalls       = 1024
	callsPerSecond = 1000
	maxHeavyCalls  = 8
	// maxReads bounds the requests that are being read, whose size is not yet known.
	maxReads             = 4
	callerRequestsMemory = 256 << 20
)

// allRequestsMemory is for the large requests of all callers. One caller cannot fill it.
const allRequestsMemory = 2 * callerRequestsMemory

// quota is what one caller has in use, over all its connections.
type quota struct {
	owner quotaOwner
	// connections is guarded by the lock of the quotas.
	connections                      int
	rate                             *rate.Limiter
	calls, heavyCalls, reads, memory *semaphore.Weighted
}

// quotaOwner is a caller, or the origin of connections whose caller is not yet known.
type quotaOwner struct {
	id    string
	admin bool
}

// startCall waits until the caller is within its rate. Unless it fails, end must be called.
func (q *quota) startCall(ctx context.Context) (end func(), err error) {
	if q.owner.admin {
		return func() {}, nil
	}
	if !q.calls.TryAcquire(1) {
		return nil, fault.TooLarge.Errorf("this caller is past the limit of %d calls in flight; wait for some to end", maxCalls)
	}
	if q.rate.Wait(ctx) != nil {
		q.calls.Release(1)
		return nil, cmp.Or(ctx.Err(), fault.TooLarge.Errorf("this caller is past the limit of %d calls a second; call less often", callsPerSecond))
	}
	return func() { q.calls.Release(1) }, nil
}

// quotas holds a quota for each owner that has a connection. The zero value is empty.
type quotas struct {
	mu      sync.Mutex
	byOwner map[quotaOwner]*quota
}

// connect counts a connection against its owner, and returns nil if the owner has too many.
func (all *quotas) connect(owner quotaOwner) *quota {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byOwner == nil {
		all.byOwner = map[quotaOwner]*quota{}
	}
	q := all.byOwner[owner]
	if q == nil {
		q = &quota{
			owner:      owner,
			rate:       rate.NewLimiter(callsPerSecond, callsPerSecond),
			calls:      semaphore.NewWeighted(maxCalls),
			heavyCalls: semaphore.NewWeighted(maxHeavyCalls),
			reads:      semaphore.NewWeighted(maxReads),
			memory:     semaphore.NewWeighted(callerRequestsMemory),
		}
		all.byOwner[owner] = q
	}
	if q.connections == maxConnections && !owner.admin {
		return nil
	}
	q.connections++
	return q
}

func (all *quotas) disconnect(q *quota) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if q.connections--; q.connections == 0 {
		delete(all.byOwner, q.owner)
	}
}
