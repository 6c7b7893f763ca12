package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry/store"
)

// A key holds a tag, and then a sealed value or the stamp of the chunks that one was cut into.
const (
	inline  = "="
	chunked = "@"

	// chunkBytes lets a transaction that is not full take two more values, and stay within etcd's limit.
	chunkBytes = 384 << 10
	// uploadTime is how long chunks may wait for the transaction that points to them.
	uploadTime = 10 * time.Minute
)

func chunksOf(key, stamp string) string { return chunksFolder + key + "/" + stamp + "/" }

// put sets a key to a value of any size. A large one's chunks are written at once, but count only when t commits.
func (t *transaction) put(ctx context.Context, key string, value []byte) error {
	sealed := store.Seal(key, value)
	if len(sealed) <= chunkBytes {
		t.putRaw(key, inline+string(sealed))
		return nil
	}
	stamp := newStamp()
	chunkKey := func(number int) string { return fmt.Sprintf("%s%06d", chunksOf(key, stamp), number) }
	for number, chunk := range slices.Collect(slices.Chunk(sealed, chunkBytes)) {
		upload := t.begin()
		upload.putRaw(chunkKey(number), string(chunk))
		if _, err := upload.commit(ctx); err != nil {
			return err
		}
	}
	// Chunks are only ever deleted all together.
	t.guards = append(t.guards, etcd.Compare(etcd.ModRevision(t.prefix+chunkKey(0)), ">", 0))
	t.putRaw(key, chunked+stamp)
	return nil
}

// remove deletes a key that put set.
func (t *transaction) remove(key string) {
	t.ops = append(t.ops, etcd.OpDelete(t.prefix+key))
	t.removeFolder(chunksFolder + key + "/")
}

// entry is the reverse of put, for a key that was read at a revision.
func (k *keyspace) entry(ctx context.Context, kv *mvccpb.KeyValue, revision int64) (store.Entry, error) {
	key := k.nameOf(kv)
	var sealed []byte
	switch tag := string(kv.Value[:min(1, len(kv.Value))]); tag {
	case inline:
		sealed = kv.Value[1:]
	case chunked:
		err := k.scan(ctx, chunksOf(key, string(kv.Value[1:])), revision, 16, func(chunk *mvccpb.KeyValue) error {
			sealed = append(sealed, chunk.Value...)
			return nil
		})
		if err != nil {
			return store.Entry{}, err
		}
	}
	value, err := store.Unseal(key, sealed)
	if err != nil {
		return store.Entry{}, k.damaged(key, err)
	}
	section, name := splitKey(key)
	return store.Entry{Section: section, Key: name, Value: value, Version: kv.ModRevision}, nil
}

// untilUncompacted starts a read of several requests over, if its revision leaves etcd's history meanwhile.
func untilUncompacted(read func() error) error {
	for {
		if err := read(); !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
	}
}

// dropLooseChunks deletes the chunks of values that were replaced, or whose writer died.
func (k *keyspace) dropLooseChunks(ctx context.Context, now time.Time) error {
	var previous string
	return k.scan(ctx, chunksFolder, 0, 1000, func(chunk *mvccpb.KeyValue) error {
		upload, _ := cutLast(strings.TrimPrefix(k.nameOf(chunk), chunksFolder))
		if upload == previous {
			return nil
		}
		previous = upload
		key, stamp := cutLast(upload)
		head, _, err := k.get(ctx, key)
		if err != nil {
			return err
		}
		replaced, abandoned := head.GetModRevision() > chunk.ModRevision, stamp < stampOf(now.Add(-uploadTime))
		if string(head.GetValue()) == chunked+stamp || !replaced && !abandoned {
			return nil
		}
		t := k.begin()
		t.ifAt(key, head.GetModRevision())
		t.removeFolder(chunksOf(key, stamp))
		_, err = t.commit(ctx)
		return err
	}, etcd.WithKeysOnly())
}

func cutLast(key string) (folder, name string) {
	at := strings.LastIndexByte(key, '/')
	return key[:max(at, 0)], key[at+1:]
}
