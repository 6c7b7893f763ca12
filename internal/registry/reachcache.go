package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	// maxCachedReaches bounds a ReachCache. A job's prologs all come within seconds, so it need not be large.
	maxCachedReaches = 256
	// reachLifetime is how soon a cache notices that a host has gone stale or is heard again, which changes no Revision.
	reachLifetime = time.Second
)

// ReachCache gives Registry.Reach's answers, but works each out once. Every host of a job asks about the
// same list in its prolog, so without it a job of 5,000 hosts would cost 5,000 passes over 5,000 records.
//
// An answer is worked out again as soon as any host changes, and otherwise after reachLifetime.
type ReachCache struct {
	registry *Registry
	mu       sync.Mutex
	// byList is keyed by a hash, as a list can be megabytes long.
	byList map[[sha256.Size]byte]*cachedReach
}

// cachedReach is the answer for one list of hosts. It is locked while it is checked or worked out.
type cachedReach struct {
	sync.Mutex
	reach cluster.Reach
	err   error
	// The work began at begun, when the store had that revision.
	begun, expires time.Time
	revision       Revision
}

// NewReachCache returns an empty cache. The registry's site rules must not change while it is in use.
func NewReachCache(registry *Registry) *ReachCache {
	return &ReachCache{registry: registry, byList: map[[sha256.Size]byte]*cachedReach{}}
}

// Reach is Registry.Reach. What it returns is shared and must not be changed.
func (c *ReachCache) Reach(ctx context.Context, hosts string) (cluster.Reach, error) {
	arrived := time.Now()
	revision, err := c.registry.Store.Revision(ctx)
	if err != nil {
		return cluster.Reach{}, err
	}
	cached := c.entry(hosts)
	cached.Lock()
	defer cached.Unlock()
	unchanged := cached.revision == revision && c.registry.now().Before(cached.expires)
	// While the cluster changes all the time, the calls that waited for one reading of the hosts share it.
	if unchanged || cached.begun.After(arrived) {
		return cached.reach, cached.err
	}
	begun := time.Now()
	reach, err := c.registry.Reach(ctx, hosts)
	// A failure of the store, or of this call, says nothing of the hosts.
	if ctx.Err() == nil && !errors.Is(err, fault.Unavailable) {
		cached.reach, cached.err, cached.begun, cached.revision = reach, err, begun, revision
		// An answer that took long is kept longer, so that renewing it takes at most a twentieth of the time.
		cached.expires = c.registry.now().Add(max(reachLifetime, 20*time.Since(begun)))
	}
	return reach, err
}

func (c *ReachCache) entry(hosts string) *cachedReach {
	key := sha256.Sum256([]byte(hosts))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byList[key] == nil {
		if len(c.byList) == maxCachedReaches {
			clear(c.byList)
		}
		c.byList[key] = &cachedReach{}
	}
	return c.byList[key]
}
