// Package etcdstore is a store in etcd, which any number of servers can share.
//
// Each server mirrors the nodes, and the lists of plans and leases, in memory.
// A read asks etcd only for the revision of the latest write and waits for the
// mirror to get there, so it costs one small request however many hosts it names.
package etcdstore

import (
	"context"
	"log/slog"
	"sync"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry/store"
)

type etcdStore struct {
	keys       *keyspace
	mirror     *mirror
	hostLocks  hostLocks
	heartbeats *pendingHeartbeats
	// evicting keeps this server's writers from all deleting the same plans.
	evicting sync.Mutex
	close    func() error
}

// Open opens the store for a server, and makes it if need be. Until it is
// closed it does its share of the upkeep, and logs what fails of that.
func Open(ctx context.Context, config Config, retention store.Retention, log *slog.Logger) (store.Store, error) {
	keys, err := config.connect()
	if err != nil {
		return nil, err
	}
	if err = keys.create(ctx); err == nil {
		err = keys.upgrade(ctx)
	}
	if err != nil {
		keys.client.Close()
		return nil, err
	}
	return start(ctx, keys, retention, func(ctx context.Context, s *etcdStore) { s.keepUp(ctx, log) })
}

// OpenExisting opens a store to be read. It makes none, and deletes nothing.
func OpenExisting(ctx context.Context, config Config) (store.Store, error) {
	keys, err := config.connect()
	if err != nil {
		return nil, err
	}
	format, _, err := keys.get(ctx, formatKey)
	if err != nil {
		keys.client.Close()
		return nil, err
	}
	keys.format = readableFormat(format)
	return start(ctx, keys, store.Retention{}, func(context.Context, *etcdStore) {})
}

// create writes the format version, if the store has no key at all.
func (k *keyspace) create(ctx context.Context) error {
	// A read comes first, as it goes through even when etcd is full.
	if format, _, err := k.get(ctx, formatKey); format != nil || err != nil {
		return err
	}
	response, err := k.do(ctx, etcd.OpTxn(
		[]etcd.Cmp{etcd.Compare(etcd.ModRevision(k.prefix), "=", 0).WithPrefix()},
		[]etcd.Op{etcd.OpPut(k.prefix+formatKey, k.format)},
		[]etcd.Op{etcd.OpGet(k.prefix + formatKey)},
	))
	if err == nil && !response.Txn().Succeeded && response.Txn().Responses[0].GetResponseRange().Count == 0 {
		return k.foreign()
	}
	return err
}

// upgrade marks a store of an older format as this release's, which makes the older servers stop using it.
func (k *keyspace) upgrade(ctx context.Context) error {
	format, _, err := k.get(ctx, formatKey)
	if older := readableFormat(format); older != k.format {
		key := k.prefix + formatKey
		_, err = k.do(ctx, etcd.OpTxn([]etcd.Cmp{etcd.Compare(etcd.Value(key), "=", older)}, []etcd.Op{etcd.OpPut(key, k.format)}, nil))
	}
	return err
}

func start(ctx context.Context, keys *keyspace, retention store.Retention, upkeep func(context.Context, *etcdStore)) (store.Store, error) {
	m, err := newMirror(ctx, keys, retention)
	if err != nil {
		keys.client.Close()
		return nil, err
	}
	s := &etcdStore{keys: keys, mirror: m, hostLocks: newHostLocks(), heartbeats: newPendingHeartbeats()}
	// It outlives ctx, as a server finishes its calls after it is told to stop.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	workers.Go(func() { m.follow(running) })
	workers.Go(func() { s.passOnHeartbeats(running) })
	workers.Go(func() { upkeep(running, s) })
	s.close = sync.OnceValue(func() error {
		stop()
		workers.Wait()
		return keys.client.Close()
	})
	return s, nil
}

func (s *etcdStore) Close() error { return s.close() }

func (s *etcdStore) Ping(ctx context.Context) error { return s.mirror.current(ctx, func(*contents) {}) }

func (s *etcdStore) Snapshot(ctx context.Context) (snapshot *store.Snapshot, err error) {
	err = s.mirror.current(ctx, func(c *contents) {
		snapshot = &store.Snapshot{Records: c.hosts.All(), Plans: c.plans.All(), Leases: c.leases.IDs(), Read: s.read}
	})
	return snapshot, err
}

func (s *etcdStore) read(ctx context.Context, section store.Section, id string) ([]byte, error) {
	return s.keys.read(ctx, keyOf(section, id))
}
