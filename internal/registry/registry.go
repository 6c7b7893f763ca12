// Package registry keeps a cluster's nodes and plans jobs on them. The server and the
// in-process client are both thin shells round it.
//
// A host is kept as a Record: its topology as it was read, its drains, and when its agent was
// last heard. The site's rules and the drains are applied each time that a record is used, so a
// changed site file holds for every host at once. Like hosts share one topology, found by its
// Digest, which lets the planner solve them once. All state is in a Store: Memory for a client
// in process, or one of package store's for a server.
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
