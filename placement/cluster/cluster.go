// Package cluster holds what a client and a server tell each other about a scheduler's jobs.
//
// A job has one Lease on each of its hosts. The host's prolog makes it, its epilog ends it, and the host
// reports it to the server, which keeps it after the job's end so that the job can still be explained.
package cluster

import "time"

// JobID is a scheduler's number for a job. No job has 0.
type JobID uint32

// Lease is the record of a scheduler's job on one host.
type Lease struct {
	Job        JobID
	Host, User string
	// UID is the user's number, or nil when unknown.
	UID *uint32
	// CPUs counts the job's on this host, and is 0 when unknown. Restarts says how often the job had been requeued.
	CPUs, Restarts int
	State          LeaseState
	// EndedAt is when the lease stopped being held, and zero while it is.
	GrantedAt, EndedAt time.Time
	// Note says what went wrong in the prolog, or how the lease ended if not by the epilog.
	Note string
	// Claim holds the ports that the job's tasks took, and Journal what each did.
	// The job's user wrote both, so root and the service pass them on unread.
	Claim, Journal []byte
}

// LeaseState says whether a lease is in force.
type LeaseState string

// The states.
const (
	Held LeaseState = "held"
	// Idle means that the job has no process on the host. Another step would take the lease up again.
	Idle  LeaseState = "idle"
	Ended LeaseState = "ended"
	// Unknown stands in lists for Held, when the host has gone quiet or been removed.
	Unknown LeaseState = "unknown"
)

// LeaseQuery picks leases. The zero value asks for all that are held.
type LeaseQuery struct {
	// Job asks for one job's leases, ended or not, and Journals for their journals too.
	Job      JobID
	Journals bool
	// Since, without a Job, adds the leases that have stopped being held since then.
	Since time.Time
}
