// Package etcdstore keeps a store in etcd, which any number of servers can share.
//
// Each server mirrors the indexed sections in memory. To catch up, it asks etcd only for the revision of the
// latest write and waits for the mirror to get there, so a read costs one small request however many hosts it names.
package etcdstore

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry/store"
)

// backend is the store.Backend.
type backend struct {
	*keyspace
	mirror  mirror
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open opens the store for a server, and makes it if need be. Until it is
// closed it does its share of the upkeep, and logs what fails of that.
func Open(ctx context.Context, config Config, log *slog.Logger) (store.Backend, error) {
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
	return start(ctx, keys, func(ctx context.Context) { keys.keepUp(ctx, log) })
}

// OpenExisting opens a store to be read. It makes none, and deletes nothing.
func OpenExisting(ctx context.Context, config Config) (store.Backend, error) {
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
	return start(ctx, keys, func(context.Context) {})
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

func start(ctx context.Context, keys *keyspace, upkeep func(context.Context)) (store.Backend, error) {
	b := &backend{keyspace: keys}
	if err := b.load(ctx); err != nil {
		keys.client.Close()
		return nil, err
	}
	// The workers outlive ctx, as a server finishes its calls after it is told to stop.
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.workers.Go(func() { b.follow(ctx) })
	b.workers.Go(func() { upkeep(ctx) })
	return b, nil
}

func (b *backend) Close() error {
	b.stop()
	b.workers.Wait()
	if err := b.client.Close(); !errors.Is(err, context.Canceled) { // That is its answer to a second Close.
		return err
	}
	return nil
}

// HeartbeatDelay is short, as the other servers learn of a heartbeat only through etcd.
func (*backend) HeartbeatDelay(period time.Duration) time.Duration {
	return min(max(period/2, 25*time.Millisecond), time.Second)
}

func (b *backend) Range(ctx context.Context, section store.Section, from, to string) (page []store.Entry, err error) {
	err = untilUncompacted(func() error {
		response, err := b.do(ctx, etcd.OpGet(b.prefix+keyOf(section, from), etcd.WithRange(b.prefix+keyOf(section, to)), etcd.WithLimit(store.PageSize)))
		if err != nil {
			return err
		}
		page = make([]store.Entry, len(response.Get().Kvs))
		for i, kv := range response.Get().Kvs {
			if page[i], err = b.entry(ctx, kv, response.Get().Header.Revision); err != nil {
				return err
			}
		}
		return nil
	})
	return page, err
}
