// Package store keeps what railyardd knows, so that it outlives the process: nodes, plans and leases.
//
// A store is a set of sections, each of which maps keys to checksummed values. Hosts refer to their
// topology by its digest, so like hosts keep one copy. Nodes, and the lists of plans and leases, are
// also held in memory and read from there. Plans and leases themselves are read only when asked for.
//
// The store in this package is a directory of bbolt files, for one server.
// Package etcdstore has one that several servers share, package backup moves
// data between them, and package storetest holds the tests that both must pass.
package store

import (
	"context"
	"iter"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store/internal/ledger"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Store is a registry's store that outlives the process: a write that it
// acknowledges survives a crash. A failure of its own is fault.Unavailable.
type Store interface {
	registry.Store
	// Snapshot returns what the store holds at one instant. It holds up no write.
	Snapshot(ctx context.Context) (*Snapshot, error)
	// Ping returns once the store has shown that it can be read. It is cheap.
	Ping(ctx context.Context) error
	// LastKnown is Records from memory alone, so it may lack what other servers have written.
	LastKnown(names []string) []*registry.Record
	// Close finishes the writes in progress. Later ones fail.
	Close() error
}

// FormatVersion is the version of the stores and backups that this release writes, and the newest that it reads.
const FormatVersion = 2

// NewerFormat is the error for a store or backup that this release cannot read.
func NewerFormat(name string, version int) error {
	return fault.BadInput.Errorf("%s has format %d, but this release reads up to format %d; run the newer railyardd that wrote it", name, version, FormatVersion)
}

// Retention says which plans a store keeps. Its bounds in bytes hold for
// the leases that have ended too, which are counted apart. The zero value keeps all.
type Retention = ledger.Retention

// Snapshot is a store's contents at one instant.
type Snapshot struct {
	Records []*registry.Record
	Plans   []stored.Header
	// Leases holds their IDs.
	Leases []string
	// Read returns a plan or a lease as it is by then, or nil if retention has
	// dropped it. Plans never change, and nothing else depends on a lease.
	Read func(ctx context.Context, section Section, id string) ([]byte, error)
}

// Section is the part of a store that holds one sort of value. Its name is in every store and backup, so it never changes.
type Section string

// The sections, with their keys. Package stored encodes the values.
const (
	Topologies  Section = "topologies"   // by digest
	Hosts       Section = "hosts"        // by name
	Plans       Section = "plans"        // by ID
	PlanHeaders Section = "plan-headers" // by ID
	Leases      Section = "leases"       // by stored.LeaseID
	// Each lease is in one of these too, which hold all that start-up needs.
	HeldLeases  Section = "held-leases"  // the lease without its journal
	EndedLeases Section = "ended-leases" // a header
)

// Entry is one value in the form that all stores and backups share.
type Entry struct {
	Section Section
	Key     string
	Value   []byte
}

// Entries is the contents of a store, with each entry after those that it refers to. It ends at the first error.
type Entries = iter.Seq2[Entry, error]

// LeaseEntries encodes a lease and the entry that lists it. The lease must be struck from the other list.
func LeaseEntries(lease registry.Lease) (whole, listing Entry, otherList Section, err error) {
	id := stored.LeaseID(lease.Job, lease.Host)
	whole = Entry{Section: Leases, Key: id}
	if whole.Value, err = stored.EncodeLease(lease); err != nil {
		return whole, listing, "", fault.Invalid.Errorf("the lease of job %d cannot be stored: %w", lease.Job, err)
	}
	if lease.State == registry.Held {
		lease.Journal = nil
		data, err := stored.EncodeLease(lease)
		return whole, Entry{HeldLeases, id, data}, EndedLeases, err
	}
	data, err := stored.EncodeHeader(stored.Header{Owner: lease.User, KeptAt: lease.EndedAt, Size: int64(len(whole.Value))})
	return whole, Entry{EndedLeases, id, data}, HeldLeases, err
}
