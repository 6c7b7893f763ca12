package etcdstore

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	etcd "go.etcd.io/etcd/client/v3"
)

// transaction is changes that are made together, if all its guards hold.
type transaction struct {
	*keyspace
	guards []etcd.Cmp
	ops    []etcd.Op
	bytes  int
}

func (k *keyspace) begin() *transaction { return &transaction{keyspace: k} }

// full reports whether the next few changes might pass etcd's default limits, of 128 operations and 1.5 MiB.
func (t *transaction) full() bool {
	return max(len(t.ops), len(t.guards)) > 100 || t.bytes > chunkBytes
}

// ifAt guards against a key's having another revision, which is 0 for one that does not exist.
func (t *transaction) ifAt(key string, revision int64) {
	t.guards = append(t.guards, etcd.Compare(etcd.ModRevision(t.prefix+key), "=", revision))
}

func (t *transaction) ifExists(key string) {
	t.guards = append(t.guards, etcd.Compare(etcd.ModRevision(t.prefix+key), ">", 0))
}

func (t *transaction) ifUnchangedSince(key string, revision int64) {
	t.guards = append(t.guards, etcd.Compare(etcd.ModRevision(t.prefix+key), "<", revision+1))
}

func (t *transaction) putRaw(key, value string) {
	t.ops = append(t.ops, etcd.OpPut(t.prefix+key, value))
	t.bytes += len(t.prefix) + len(key) + len(value)
}

func (t *transaction) removeRaw(key string) { t.ops = append(t.ops, etcd.OpDelete(t.prefix+key)) }

func (t *transaction) removeFolder(folder string) {
	t.ops = append(t.ops, etcd.OpDelete(t.prefix+folder, etcd.WithPrefix()))
}

// removeBefore deletes the keys of a folder that sort before a stamp.
func (t *transaction) removeBefore(folder, stamp string) {
	t.ops = append(t.ops, etcd.OpDelete(t.prefix+folder, etcd.WithRange(t.prefix+folder+stamp)))
}

// commit reports whether the guards held. When an answer is lost the request is
// repeated, and the receipt then tells that it went through the first time.
func (t *transaction) commit(ctx context.Context) (bool, error) {
	receipt := t.prefix + receiptsFolder + newStamp()
	response, err := t.do(ctx, etcd.OpTxn(
		append(slices.Clip(t.guards), etcd.Compare(etcd.Value(t.prefix+formatKey), "=", t.format), etcd.Compare(etcd.ModRevision(receipt), "=", 0)),
		append(slices.Clip(t.ops), etcd.OpPut(t.prefix+latestKey, ""), etcd.OpPut(receipt, "")),
		[]etcd.Op{etcd.OpGet(receipt), etcd.OpGet(t.prefix + formatKey)},
	))
	if err != nil {
		return false, err
	}
	result := response.Txn()
	if result.Succeeded || len(result.Responses[0].GetResponseRange().Kvs) > 0 {
		t.written.Add(int64(t.bytes))
		return true, nil
	}
	return false, t.checkFormat(first(result.Responses[1].GetResponseRange().Kvs))
}

func first(kvs []*mvccpb.KeyValue) *mvccpb.KeyValue {
	if len(kvs) == 0 {
		return nil
	}
	return kvs[0]
}

// write builds a transaction and commits it, over again until its guards hold.
func (k *keyspace) write(ctx context.Context, build func(*transaction) error) error {
	for {
		t := k.begin()
		if err := build(t); err != nil {
			return err
		}
		if done, err := t.commit(ctx); done || err != nil {
			return err
		}
	}
}

// writeAll calls add for each item, in as few transactions as they fit in.
func writeAll[T any](ctx context.Context, k *keyspace, items []T, add func(*transaction, T) error) error {
	for len(items) > 0 {
		var taken int
		err := k.write(ctx, func(t *transaction) (err error) {
			for taken = 0; taken < len(items) && !t.full() && err == nil; taken++ {
				err = add(t, items[taken])
			}
			return err
		})
		if err != nil {
			return err
		}
		items = items[taken:]
	}
	return nil
}
