package registry

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Store is where a Registry keeps what it knows. The Registry holds no state of its
// own, so several can share one Store. What a Store is given or returns must not be changed.
type Store interface {
	// Update replaces a host's record in one atomic step and returns the new one.
	// If change fails, nothing changes and Update returns its error.
	Update(ctx context.Context, name string, change Change) (*Record, error)
	// Confirm moves a host's ObservedAt forward to at, if its record has exactly
	// that Agent, and reports whether it has. It need not be durable.
	Confirm(ctx context.Context, name string, agent Agent, at time.Time) (bool, error)
	// Records returns the record of each host, or nil for one that has none. It alone takes any
	// of a host's names (see topology.HostIndex), and fails for one that may mean several hosts.
	// Records with equal Digests share one Topology.
	Records(ctx context.Context, names []string) ([]*Record, error)
	// Revision is cheap, however many hosts there are.
	Revision(ctx context.Context) (Revision, error)
	// AllRecords returns every record, in order of name.
	AllRecords(ctx context.Context) ([]*Record, error)

	// PutPlan keeps a plan under its ID.
	PutPlan(ctx context.Context, plan *placement.Plan) error
	// Plan returns a kept plan, or nil.
	Plan(ctx context.Context, id string) (*placement.Plan, error)

	LeaseStore
}

// Revision differs after any change to any record, except for one after which it plans the same, as after a heartbeat.
type Revision uint64

// Change makes a host's next record from its current one. nil stands for no
// record, on either side. It must be quick, and may be called more than once.
type Change func(current *Record) (*Record, error)

// Record is what is kept of one host.
type Record struct {
	// Name is the one that the host first registered under. FullName is set
	// once a host whose Name has no domain has registered with one.
	Name, FullName string
	// Topology is as it was read, without the site's rules and the drains.
	Topology  *topology.Node
	Digest    Digest
	Addresses []topology.Address
	Board     topology.Board
	// Problems may hold some that are too old to count, or that are of excluded ports.
	Problems []topology.LinkProblem
	// ObservedAt is when the port states were read. It is zero when unknown.
	ObservedAt time.Time
	// Agent is zero unless an agent made the latest registration.
	Agent Agent
	// Drains may hold a port that the host has lost for now.
	Drains map[topology.PortID]topology.Drain
}

func (r *Record) fullName() string { return cmp.Or(r.FullName, r.Name) }

// plansLike reports whether a record gives the same plans as the one that it replaces, apart from its age.
func (r *Record) plansLike(old *Record) bool {
	return r.Digest == old.Digest && r.FullName == old.FullName && r.Agent.Heartbeat == old.Agent.Heartbeat &&
		slices.Equal(r.Addresses, old.Addresses) && maps.Equal(r.Drains, old.Drains) && !old.stale(r.ObservedAt)
}

// Agent is what a host's agent said of itself.
type Agent struct {
	// Fingerprint is the agent's own name for the machine that it registered.
	Fingerprint string
	// Heartbeat is how often it confirms that the machine is still the same.
	Heartbeat time.Duration
}

// missedHeartbeats is how many heartbeats may fail to come before a host is stale.
const missedHeartbeats = 3

func (r *Record) stale(now time.Time) bool {
	return r.Agent.Heartbeat > 0 && now.Sub(r.ObservedAt) > missedHeartbeats*r.Agent.Heartbeat
}
