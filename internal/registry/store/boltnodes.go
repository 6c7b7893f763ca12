package store

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// saveHeartbeatsEvery bounds how much older than they are a crash can make port states look.
const saveHeartbeatsEvery = 5 * time.Minute

// boltNodes serves reads and heartbeats from a table that holds only what has been committed.
type boltNodes struct {
	registry.Table
	file   *boltFile
	writes *group[[]*update]
	// heard is set while the table may have heartbeats that the file lacks.
	heard atomic.Bool
}

// update is one call of Update, and then its outcome.
type update struct {
	name   string
	change registry.Change
	record *registry.Record
	err    error
}

func (n *boltNodes) describe(dir string) *boltFile {
	topologies := map[string]*topology.Node{}
	loadTopology := func(digest string, data []byte) (err error) {
		topologies[digest], err = stored.DecodeTopology(data)
		return err
	}
	loadHost := func(name string, data []byte) error {
		record, err := stored.DecodeRecord(name, data)
		if err != nil {
			return err
		}
		if record.Topology = topologies[string(record.Digest[:])]; record.Topology == nil {
			return errors.New("its topology is missing")
		}
		n.Set(record.Name, record)
		return nil
	}
	return &boltFile{
		path:    filepath.Join(dir, nodesFileName),
		buckets: []bucket{{name: Topologies, load: loadTopology}, {name: Hosts, load: loadHost}},
		ifMoved: "register the nodes and their drains again",
	}
}

func (n *boltNodes) start(file *boltFile) {
	n.file, n.writes = file, startGroup(n.commit)
	n.writes.every(saveHeartbeatsEvery, n.saveHeartbeats)
}

func (n *boltNodes) stop() error {
	n.saveHeartbeats()
	n.writes.stop()
	return n.file.db.Close()
}

// saveHeartbeats writes the record of every host that has an agent, in one commit.
func (n *boltNodes) saveHeartbeats() {
	if !n.heard.Swap(false) {
		return
	}
	var updates []*update
	for _, record := range n.All() {
		if record.Agent.Heartbeat > 0 {
			updates = append(updates, &update{name: record.Name, change: func(r *registry.Record) (*registry.Record, error) { return r, nil }})
		}
	}
	_ = n.writes.submit(context.Background(), updates) // They need not be durable, and the next real write reports a bad disk.
}

func (n *boltNodes) Confirm(ctx context.Context, name string, agent registry.Agent, at time.Time) (bool, error) {
	defer n.heard.Store(true)
	return n.Table.Confirm(ctx, name, agent, at)
}

func (n *boltNodes) Update(ctx context.Context, name string, change registry.Change) (*registry.Record, error) {
	u := &update{name: name, change: change}
	if err := n.writes.submit(ctx, []*update{u}); err != nil {
		return nil, err
	}
	return u.record, u.err
}

// commit runs the changes in order, each on the outcome of those before it. One that fails is left out.
func (n *boltNodes) commit(writes [][]*update) error {
	b := nodeBatch{committed: &n.Table, hosts: map[string]encodedRecord{}, topologies: map[registry.Digest][]byte{}}
	for _, u := range slices.Concat(writes...) {
		u.err = guard(func() (err error) {
			u.record, err = b.add(u.name, u.change)
			return err
		})
	}
	if len(b.hosts) == 0 {
		return nil
	}
	if err := n.file.write(b.write); err != nil {
		return err
	}
	for name, host := range b.hosts {
		n.Set(name, host.record)
	}
	return nil
}

// nodeBatch is the changes of one commit.
type nodeBatch struct {
	committed *registry.Table
	hosts     map[string]encodedRecord
	// topologies holds those that the file lacks.
	topologies map[registry.Digest][]byte
}

// encodedRecord is zero for a host that is removed.
type encodedRecord struct {
	record *registry.Record
	data   []byte
}

// add encodes at once, so that a record that cannot be encoded fails no other.
func (b *nodeBatch) add(name string, change registry.Change) (*registry.Record, error) {
	current := b.committed.Get(name)
	if host, pending := b.hosts[name]; pending {
		current = host.record
	}
	record, err := change(current)
	if err != nil {
		return nil, err
	}
	host := encodedRecord{record: record}
	if record != nil {
		host.data, err = stored.EncodeRecord(record)
		if err == nil {
			err = b.addTopology(record)
		}
	}
	if err != nil {
		return nil, fault.BadInput.Errorf("%s cannot be stored: %w; correct its topology", name, err)
	}
	b.hosts[name] = host
	return record, nil
}

func (b *nodeBatch) addTopology(record *registry.Record) error {
	if b.committed.Uses(record.Digest) > 0 || b.topologies[record.Digest] != nil {
		return nil
	}
	data, err := stored.EncodeTopology(record.Topology)
	if err == nil {
		b.topologies[record.Digest] = data
	}
	return err
}

// write puts or deletes the records, adds the topologies that are new, and drops those that no host has left.
func (b *nodeBatch) write(tx *bolt.Tx) error {
	gained := map[registry.Digest]int{}
	// bbolt is fastest with keys in order.
	for _, name := range slices.Sorted(maps.Keys(b.hosts)) {
		if old := b.committed.Get(name); old != nil {
			gained[old.Digest]--
		}
		var err error
		if host := b.hosts[name]; host.record == nil {
			err = remove(tx, Hosts, name)
		} else {
			gained[host.record.Digest]++
			err = put(tx, Hosts, name, host.data)
		}
		if err != nil {
			return err
		}
	}
	for digest, hosts := range gained {
		var err error
		if data, isNew := b.topologies[digest]; isNew {
			err = put(tx, Topologies, string(digest[:]), data)
		} else if b.committed.Uses(digest)+hosts == 0 {
			err = remove(tx, Topologies, string(digest[:]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
