package etcdstore

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// The keys, after the store's prefix.
const (
	// mirrored holds what every server keeps in memory: a folder for each section, and the next two.
	mirrored = "mirrored/"
	// formatKey holds the format version, or says that a restore is under way.
	formatKey = mirrored + "format"
	// latestKey is written by every transaction, so its revision says how far a mirror must have come to be current.
	latestKey = mirrored + "latest"

	// bulk holds the sections that are read only when asked for.
	bulk = "bulk/"
	// chunksFolder holds the parts of large values, as KEY/STAMP/NUMBER.
	chunksFolder = "chunks/"
	// receiptsFolder has a key for each recent transaction, by stamp.
	receiptsFolder = "receipts/"

	restoring = "restoring "
)

func currentFormat() string { return strconv.Itoa(store.FormatVersion) }

// readableFormat returns the format in kv if it is an older one, and else the current format.
func readableFormat(kv *mvccpb.KeyValue) string {
	if version, _ := strconv.Atoi(string(kv.GetValue())); version >= 1 && version < store.FormatVersion {
		return string(kv.Value)
	}
	return currentFormat()
}

func folderOf(section store.Section) string {
	if section == store.Plans || section == store.Leases {
		return bulk + string(section) + "/"
	}
	return mirrored + string(section) + "/"
}

func keyOf(section store.Section, name string) string {
	if section == store.Topologies {
		name = hex.EncodeToString([]byte(name))
	}
	return folderOf(section) + name
}

// splitKey is the reverse of keyOf.
func splitKey(key string) (store.Section, string) {
	_, key, _ = strings.Cut(key, "/")
	folder, name, _ := strings.Cut(key, "/")
	if digest, err := hex.DecodeString(name); err == nil && store.Section(folder) == store.Topologies {
		name = string(digest)
	}
	return store.Section(folder), name
}

// stampOf sorts by time, and newStamp is unique besides.
func stampOf(t time.Time) string { return fmt.Sprintf("%016x", t.UnixNano()) }
func newStamp() string           { return stampOf(time.Now()) + rand.Text()[:10] }

// keyspace is the part of an etcd that holds one store. Its methods take keys without the prefix.
type keyspace struct {
	client      *etcd.Client
	url, prefix string
	// format is what formatKey must hold for a transaction to go through.
	format   string
	patience time.Duration
	// written counts the bytes that etcd's history has gained from us.
	written atomic.Int64
}

// get returns a key, or nil, and etcd's revision.
func (k *keyspace) get(ctx context.Context, key string) (*mvccpb.KeyValue, int64, error) {
	response, err := k.do(ctx, etcd.OpGet(k.prefix+key))
	if err != nil {
		return nil, 0, err
	}
	return first(response.Get().Kvs), response.Get().Header.Revision, nil
}

func first(kvs []*mvccpb.KeyValue) *mvccpb.KeyValue {
	if len(kvs) == 0 {
		return nil
	}
	return kvs[0]
}

// scan visits a folder as it was at a revision, asking for a page of keys at a time.
func (k *keyspace) scan(ctx context.Context, folder string, revision, page int64, visit func(*mvccpb.KeyValue) error, options ...etcd.OpOption) error {
	from := k.prefix + folder
	options = append(options, etcd.WithRange(etcd.GetPrefixRangeEnd(from)), etcd.WithRev(revision), etcd.WithLimit(page))
	for {
		response, err := k.do(ctx, etcd.OpGet(from, options...))
		if err != nil {
			return err
		}
		for _, kv := range response.Get().Kvs {
			if err := visit(kv); err != nil {
				return err
			}
			from = string(kv.Key) + "\x00"
		}
		if !response.Get().More {
			return nil
		}
	}
}

func (k *keyspace) nameOf(kv *mvccpb.KeyValue) string {
	return strings.TrimPrefix(string(kv.Key), k.prefix)
}

// checkFormat takes nil for a missing formatKey.
func (k *keyspace) checkFormat(kv *mvccpb.KeyValue) error {
	if kv == nil {
		return fault.Unavailable.Errorf("%s holds no store; check the address, and restart railyardd to make an empty one", k.url)
	}
	format := string(kv.Value)
	version, _ := strconv.Atoi(format)
	switch {
	case format == k.format:
		return nil
	case strings.HasPrefix(format, restoring):
		return fault.Unavailable.Errorf("a restore into %s is under way or was cut off; wait for it, or run 'railyardd restore' again", k.url)
	case version > store.FormatVersion:
		return store.NewerFormat(k.url, version)
	}
	return k.damaged(formatKey, fmt.Errorf("%.32q is not the store's format version", format))
}

func (k *keyspace) damaged(key string, cause error) error {
	return fault.BadInput.Errorf("%s is damaged (%.400q: %w) and was left as it is; restore a backup under another name", k.url, k.prefix+key, cause)
}

func (k *keyspace) foreign() error {
	return fault.BadInput.Errorf("%s has keys under %s but no format version, so they are damaged or another program's, and were left as they are; give the store another name", k.url, k.prefix)
}
