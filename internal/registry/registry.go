// Package registry keeps a cluster's nodes, applies the site's rules and the drains
// to them, and plans jobs on them. The server and the in-process client are both
// thin shells round it.
package registry

import (
	"time"

	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Registry is safe for concurrent use.
type Registry struct {
	Store Store
	// Site may be nil.
	Site *site.Site
	// Source, if set, supplies the hosts that Store lacks.
	Source Source
	// Retention is how long a lease is kept after its end. Zero means DefaultRetention.
	Retention time.Duration
	// Now is time.Now if nil.
	Now func() time.Time
}

// Source looks up a host on demand. It returns a nil machine for a host that it does not know.
type Source func(host string) (machine *topology.Machine, observedAt time.Time, err error)

func (reg *Registry) now() time.Time {
	if reg.Now != nil {
		return reg.Now().UTC()
	}
	return time.Now().UTC()
}
