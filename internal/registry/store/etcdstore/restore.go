package etcdstore

import (
	"context"
	"errors"
	"strings"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Restore makes a store of the entries, where there is none or an empty one. Servers refuse
// calls meanwhile. If it fails it leaves an empty store; if it is killed, they refuse until it is run again.
func Restore(ctx context.Context, config Config, entries store.Entries) error {
	keys, err := config.connect()
	if err != nil {
		return err
	}
	defer keys.client.Close()
	if err := keys.claim(ctx); err != nil {
		return err
	}
	if err = keys.wipe(ctx); err == nil {
		err = store.Fill(ctx, keys.Commit, entries)
	}
	// An interrupt is one of the failures to clean up after.
	ctx = context.WithoutCancel(ctx)
	if err != nil && keys.wipe(ctx) != nil {
		return err
	}
	return errors.Join(err, keys.write(ctx, func(t *transaction) error {
		t.putRaw(formatKey, currentFormat())
		return nil
	}))
}

// claim shuts out the servers and any other restore, by putting a mark of its own in place of the format version.
func (k *keyspace) claim(ctx context.Context) error {
	if err := k.create(ctx); err != nil {
		return err
	}
	mark := restoring + newStamp()
	err := k.write(ctx, func(t *transaction) error {
		format, revision, err := k.get(ctx, formatKey)
		if err != nil {
			return err
		}
		if k.format = readableFormat(format); strings.HasPrefix(string(format.GetValue()), restoring) {
			k.format = string(format.Value)
		} else if err := k.checkFormat(format); err != nil {
			return err
		} else if err := k.checkEmpty(ctx); err != nil {
			return err
		}
		t.guards = append(t.guards, etcd.Compare(etcd.ModRevision(k.prefix+latestKey), "<", revision+1))
		t.putRaw(formatKey, mark)
		return nil
	})
	k.format = mark
	return err
}

func (k *keyspace) checkEmpty(ctx context.Context) error {
	for _, folder := range []string{folderOf(store.Hosts), bulk} {
		response, err := k.do(ctx, etcd.OpGet(k.prefix+folder, etcd.WithPrefix(), etcd.WithCountOnly()))
		if err != nil {
			return err
		}
		if response.Get().Count > 0 {
			return fault.Unsatisfiable.Errorf("%s is not empty, and a restore would mix two stores; restore under another name, as in etcd://HOST:PORT/NAME", k.url)
		}
	}
	return nil
}

func (k *keyspace) wipe(ctx context.Context) error {
	return k.write(ctx, func(t *transaction) error {
		t.removeFolder(bulk)
		t.removeFolder(chunksFolder)
		for _, section := range store.Indexed {
			t.removeFolder(folderOf(section))
		}
		return nil
	})
}
