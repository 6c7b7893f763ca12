package store

import (
	"context"
	"time"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// Backend keeps entries durably, with a checksum on each value.
type Backend interface {
	// Index returns the index, which may lack what other servers have written since the last CatchUp.
	Index() *Index
	// CatchUp returns once the index has every write that any server has acknowledged.
	CatchUp(ctx context.Context) error
	// Commit makes writes, of which no two have the same key. If a Guard does not hold,
	// it returns false, and may have made some of the other writes.
	Commit(ctx context.Context, writes ...Write) (bool, error)
	// Range returns the first PageSize entries of a section with from <= key < to, in order.
	Range(ctx context.Context, section Section, from, to string) ([]Entry, error)
	// HeartbeatDelay says how long the heartbeat of an agent with that period may stay unwritten.
	HeartbeatDelay(period time.Duration) time.Duration
	Close() error
}

// PageSize is the most entries that Range returns.
const PageSize = 128

// A key with justPast appended is the next possible key. With pastAll, it sorts after every key that starts with it.
const justPast, pastAll = "\x00", "\xff"

// FormatVersion is the version of the stores and backups that this release writes, and the newest that it reads.
const FormatVersion = 3

// NewerFormat is the error for a store or backup that this release cannot read.
func NewerFormat(name string, version int) error {
	return fault.BadInput.Errorf("%s has format %d, but this release reads up to format %d; run the newer railyardd that wrote it", name, version, FormatVersion)
}

// Section is the part of a store that holds one sort of value. Its name is in every store and backup, so it never changes.
type Section string

// The sections, with their keys.
const (
	Topologies  Section = "topologies"   // by digest, so that like hosts keep one copy
	Hosts       Section = "hosts"        // by name
	Heard       Section = "heard"        // batches of heartbeats, under random keys
	Plans       Section = "plans"        // by ID
	PlanHeaders Section = "plan-headers" // by ID
	Leases      Section = "leases"       // by job and host
	// Each lease is in one of these too, which hold all that the Index needs.
	HeldLeases  Section = "held-leases"  // the lease without its journal
	EndedLeases Section = "ended-leases" // a header
)

// Indexed lists the sections that an Index holds, each after those that it refers to.
var Indexed = []Section{Topologies, Hosts, Heard, PlanHeaders, HeldLeases, EndedLeases}

// Entry is one key's value, or its deletion.
type Entry struct {
	Section Section
	Key     string
	Value   []byte
	Deleted bool
	// Version is set by a backend for its Index. It is above 0, and differs after each write of the key.
	Version int64
}

func put(section Section, key string, value []byte) Entry {
	return Entry{Section: section, Key: key, Value: value}
}

func deletion(section Section, key string) Entry {
	return Entry{Section: section, Key: key, Deleted: true}
}

// Write is a few related entries that are written together or not at all.
type Write struct {
	Entries []Entry
	// If must all hold for the write to be made.
	If []Guard
}

// Guard holds while a key has that Version, which is 0 for a key that is absent.
type Guard struct {
	Section Section
	Key     string
	Version int64
}
