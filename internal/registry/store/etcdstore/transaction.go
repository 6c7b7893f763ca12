package etcdstore

import (
	"context"
	"slices"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry/store"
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

func (t *transaction) putRaw(key, value string) {
	t.ops = append(t.ops, etcd.OpPut(t.prefix+key, value))
	t.bytes += len(t.prefix) + len(key) + len(value)
}

func (t *transaction) removeFolder(folder string) {
	t.ops = append(t.ops, etcd.OpDelete(t.prefix+folder, etcd.WithPrefix()))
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

// Commit makes the writes in as few transactions as they fit in.
func (k *keyspace) Commit(ctx context.Context, writes ...store.Write) (bool, error) {
	for len(writes) > 0 {
		t, taken := k.begin(), 0
		for ; taken < len(writes) && !t.full(); taken++ {
			if err := t.add(ctx, writes[taken]); err != nil {
				return false, err
			}
		}
		switch done, err := t.commit(ctx); {
		case done:
			writes = writes[taken:]
		case err != nil || slices.ContainsFunc(writes[:taken], func(w store.Write) bool { return len(w.If) > 0 }):
			return false, err
		default: // A sweep took the chunks of a large value before the transaction came, so they are sent again.
		}
	}
	return true, nil
}

func (t *transaction) add(ctx context.Context, write store.Write) error {
	for _, guard := range write.If {
		t.ifAt(keyOf(guard.Section, guard.Key), guard.Version)
	}
	for _, entry := range write.Entries {
		if key := keyOf(entry.Section, entry.Key); entry.Deleted {
			t.remove(key)
		} else if err := t.put(ctx, key, entry.Value); err != nil {
			return err
		}
	}
	return nil
}
