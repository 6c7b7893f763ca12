package etcdstore

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
)

const (
	// A server sweeps this often, and sooner when it has written that much.
	sweepEvery      = time.Minute
	sweepAfterBytes = 32 << 20
	// receiptTime is far above patience, as the servers' clocks may differ.
	receiptTime = 5 * time.Minute
)

// keepUp keeps etcd from growing. Every server does it, as no step minds being done twice.
func (k *keyspace) keepUp(ctx context.Context, log *slog.Logger) {
	// The first sweep can compact what came before this server.
	_, revision, _ := k.get(ctx, latestKey)
	sweptAt := time.Now()
	for tick := time.Tick(time.Second / 4); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if time.Since(sweptAt) < sweepEvery && k.written.Load() < sweepAfterBytes {
			continue
		}
		k.written.Store(0)
		var err error
		if revision, err = k.sweep(ctx, revision, time.Now()); err != nil && ctx.Err() == nil {
			log.Warn("the store's upkeep failed", "error", err)
		}
		sweptAt = time.Now()
	}
}

// sweep deletes loose chunks, old receipts, and etcd's history from before the
// previous sweep, which leaves reads in progress theirs. It returns its own revision.
func (k *keyspace) sweep(ctx context.Context, previous int64, now time.Time) (int64, error) {
	_, revision, err := k.get(ctx, latestKey)
	if err != nil {
		return previous, err
	}
	return revision, errors.Join(
		k.compact(ctx, min(previous, revision)),
		k.dropLooseChunks(ctx, now),
		k.dropReceipts(ctx, now),
	)
}

func (k *keyspace) compact(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, k.patience)
	defer cancel()
	// Another server may have been first.
	if _, err := k.client.Compact(ctx, revision); !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	return nil
}

func (k *keyspace) dropReceipts(ctx context.Context, now time.Time) error {
	folder := k.prefix + receiptsFolder
	_, err := k.do(ctx, etcd.OpDelete(folder, etcd.WithRange(folder+stampOf(now.Add(-receiptTime)))))
	return err
}
