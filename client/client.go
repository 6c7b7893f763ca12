// Package client is railyard's Go client. One interface is backed either by a
// server (Dial) or by the planner in this process (InProcess).
//
// Register nodes, or let their agents do it, and then Plan a job on them by their names. The plan
// is kept under an ID, so that its ranks can be explained later. Package launch writes it as launcher text.
//
// Errors have a kind from package fault, whichever backs the client.
package client

import (
	"context"
	"time"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Client plans jobs on a set of nodes. It is safe for concurrent use.
type Client interface {
	// RegisterXML adds or replaces a node from an hwloc export, as it is.
	// The age of its port states is unknown unless ObservedAt gives it.
	RegisterXML(ctx context.Context, name string, xml []byte, options ...RegisterOption) (*Node, error)
	// Register adds or replaces a node that has been read already: just now, unless ObservedAt says otherwise.
	Register(ctx context.Context, name string, machine *topology.Machine, options ...RegisterOption) (*Node, error)
	// Report is Register for an agent, which must call it again within each
	// heartbeat or the node goes stale. An unchanged machine is neither sent nor written.
	Report(ctx context.Context, name string, machine *topology.Machine, heartbeat time.Duration) error
	// Nodes lists the nodes by name. Like nodes share one Topology.
	Nodes(ctx context.Context, options ...ListOption) ([]Node, error)
	Node(ctx context.Context, name string) (*Node, error)
	// RemoveNode forgets a node and its drains.
	RemoveNode(ctx context.Context, name string) error

	// Drain keeps ports out of new plans until Resume, also when their host registers again with
	// other names for them. ports is a list as in the site file, such as "mlx5_0:1,0000:3b:00.0".
	Drain(ctx context.Context, host, ports, reason string) error
	// Resume lifts a drain. It is no error if the port has none.
	Resume(ctx context.Context, host, ports string) error

	// Plan plans a job and keeps the plan under its ID. One that a server could not keep has no ID.
	Plan(ctx context.Context, job placement.Job) (*placement.Plan, error)
	// StoredPlan returns a plan as it was made.
	StoredPlan(ctx context.Context, id string) (*placement.Plan, error)
	// RenewedPlan is StoredPlan for starting a job. If one of the plan's ports has since been drained,
	// excluded, lost or renamed, it returns a new plan under a new ID, with the same hosts and CPUs.
	RenewedPlan(ctx context.Context, id string) (*placement.Plan, error)
	// Explain explains one rank of a kept plan. device is a device or port name, or empty for every port.
	Explain(ctx context.Context, planID string, rank int, device string) (*explain.Explanation, error)

	// ReportLeases reports a host's leases: all that it holds, and
	// those that have stopped being held. A held lease that is left out has ended.
	ReportLeases(ctx context.Context, host string, leases []Lease) error
	// Leases lists leases in order of job, then host.
	Leases(ctx context.Context, query LeaseQuery) ([]Lease, error)
	// Reach says on which fabrics the hosts of a list such as n[1-4] reach each other.
	Reach(ctx context.Context, hosts string) (Reach, error)

	Close() error
}

// Node is a host as the planner sees it.
type Node = topology.Host

type (
	// Lease is the record of a scheduler's job on one host.
	Lease = cluster.Lease
	// LeaseQuery picks leases: one Job's, with or without their Journals, or else all that are held.
	LeaseQuery = cluster.LeaseQuery
	// LeaseState is "held", "idle", "ended" or "unknown".
	LeaseState = cluster.LeaseState
	// JobID is a scheduler's number for a job.
	JobID = cluster.JobID
	// Reach names the Network and the Fabrics that the hosts of a job share.
	Reach = cluster.Reach
)

// ListOption adds to a list of nodes.
type ListOption string

// WithAddresses adds each node's Addresses, in place of a call of Node for each.
const WithAddresses ListOption = "addresses"

// RegisterOption adds to a registration.
type RegisterOption func(observedAt *time.Time)

// ObservedAt says when the port states were read, such as an export's
// modification time. The zero time means that it is unknown.
func ObservedAt(at time.Time) RegisterOption {
	return func(observedAt *time.Time) { *observedAt = at }
}

func observationTime(at time.Time, options []RegisterOption) time.Time {
	for _, option := range options {
		option(&at)
	}
	return at
}
