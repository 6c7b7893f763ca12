package server

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// What one caller may have of the server. Past the first two it is refused,
// unless it is an admin; past the others its calls wait for each other.
const (
	maxConnections = 2048
	maxCalls       = 1024
	// maxReceiving bounds the requests whose size is not yet known.
	maxReceiving = 4
	maxHeavy     = 8
	callerMemory = 256 << 20
)

// account is what one caller has of the server, over all its connections.
type account struct {
	key accountKey
	// connections is guarded by the lock of the accounts.
	connections int
	calls       atomic.Int32
	// unread is the size of the answers that wait for the caller to take them.
	unread atomic.Int64

	receiving, heavy, memory *semaphore.Weighted
}

type accountKey struct {
	id    string
	admin bool
}

func newAccount(key accountKey) *account {
	return &account{
		key:       key,
		receiving: semaphore.NewWeighted(maxReceiving),
		heavy:     semaphore.NewWeighted(maxHeavy),
		memory:    semaphore.NewWeighted(callerMemory),
	}
}

// begin counts a call, which must be ended even if it is refused.
func (a *account) begin() error {
	if a.calls.Add(1) > maxCalls && !a.key.admin {
		return fault.TooLarge.Errorf("this caller is past the limit of %d calls in flight; wait for some to end", maxCalls)
	}
	return nil
}

func (a *account) end() { a.calls.Add(-1) }

// accounts holds an account for each caller that has a connection. The zero value is empty.
type accounts struct {
	mu    sync.Mutex
	byKey map[accountKey]*account
}

func (all *accounts) open(who caller.Caller) (*account, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := accountKey{who.ID(), who.Role == caller.Admin}
	a := all.byKey[key]
	if a == nil {
		if a = newAccount(key); all.byKey == nil {
			all.byKey = map[accountKey]*account{}
		}
		all.byKey[key] = a
	}
	if a.connections == maxConnections && !key.admin {
		return nil, fault.TooLarge.Errorf("%s is past the limit of %d connections; close some, and try again", who.Name, maxConnections)
	}
	a.connections++
	return a, nil
}

func (all *accounts) close(a *account) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if a.connections--; a.connections == 0 {
		delete(all.byKey, a.key)
	}
}
