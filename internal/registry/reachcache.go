package registry

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/placement/hostlist"
)

const (
	// maxCachedReaches bounds a ReachCache. A job's prologs all come within seconds, so it need not be large.
	maxCachedReaches = 256
	// staleRecheck is how soon a cache notices that a stale host is heard again, which changes no Revision.
	staleRecheck = 100 * time.Millisecond
)

// ReachCache gives Registry.Reach's answers, but works each out once. Every host of a job asks about the
// same list in its prolog, so without it a job of 5,000 hosts would cost 5,000 passes over 5,000 records.
//
// An answer is worked out again as soon as any host changes, or one of its own goes stale.
type ReachCache struct {
	registry *Registry
	mu       sync.Mutex
	// byList is keyed by a hash, as a list can be megabytes long.
	byList map[[sha256.Size]byte]*cachedReach
}

// cachedReach is the answer for one list of hosts. It is locked while it is checked or worked out.
type cachedReach struct {
	sync.Mutex
	reach Reach
	err   error
	// The hosts were last read at checkedAt, when the store had that revision. Their freshness holds until expires.
	checkedAt, expires time.Time
	revision           Revision
}

// NewReachCache returns an empty cache. The registry's site rules must not change while it is in use.
func NewReachCache(registry *Registry) *ReachCache {
	return &ReachCache{registry: registry, byList: map[[sha256.Size]byte]*cachedReach{}}
}

// Reach is Registry.Reach. What it returns is shared and must not be changed.
func (c *ReachCache) Reach(ctx context.Context, hosts string) (Reach, error) {
	arrived := time.Now()
	revision, err := c.registry.Store.Revision(ctx)
	if err != nil {
		return Reach{}, err
	}
	cached := c.entry(hosts)
	cached.Lock()
	defer cached.Unlock()
	unchanged := cached.revision == revision && c.registry.now().Before(cached.expires)
	// While the cluster changes all the time, the calls that waited for one reading of the hosts share it.
	if unchanged || cached.checkedAt.After(arrived) {
		return cached.reach, cached.err
	}
	if err := cached.refresh(ctx, c.registry, hosts, revision); err != nil {
		return Reach{}, err
	}
	return cached.reach, cached.err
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

// refresh reads the hosts and works the answer out. It fails only if there is none to keep.
func (c *cachedReach) refresh(ctx context.Context, reg *Registry, hosts string, revision Revision) error {
	names, err := hostlist.Expand(hosts)
	if err != nil {
		return err
	}
	checkedAt := time.Now()
	records, err := reg.Store.Records(ctx, names)
	if err != nil {
		return err
	}
	now := reg.now()
	expires := freshnessHoldsUntil(records, now)
	reach, err := reg.reachOf(ctx, names, records, now)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.reach, c.err, c.checkedAt, c.expires, c.revision = reach, err, checkedAt, expires, revision
	return nil
}

// freshnessHoldsUntil returns when a host may next go stale, or a stale one should be looked at again.
func freshnessHoldsUntil(records []*Record, now time.Time) time.Time {
	earliest := now.Add(maxHeartbeat)
	for _, record := range records {
		if record == nil || record.Agent.Heartbeat == 0 {
			continue
		}
		until := record.freshUntil()
		if record.stale(now) {
			until = now.Add(staleRecheck)
		}
		if until.Before(earliest) {
			earliest = until
		}
	}
	return earliest
}
