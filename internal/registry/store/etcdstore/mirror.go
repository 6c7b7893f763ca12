package etcdstore

import (
	"context"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	// watchLag is how long a mirror may stand still behind etcd before it watches anew, perhaps through another member.
	watchLag = 2 * time.Second
	// followPause keeps a mirror that cannot follow from spinning.
	followPause = 100 * time.Millisecond
	// loadPage is how many keys are loaded with one request.
	loadPage = 2000
)

// mirror is a server's copy of the mirrored keys. It is loaded and then kept up by a watch, and loaded again if that cannot go on.
type mirror struct {
	mu    sync.Mutex
	index *store.Index
	// revision is how far the index has come. It is 0 while the index must be loaded again.
	revision int64
	// failure is why the latest load failed.
	failure error
	// changed is closed and replaced whenever those change.
	changed  chan struct{}
	endWatch context.CancelFunc
}

func (m *mirror) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	if m.changed != nil {
		close(m.changed)
	}
	m.changed = make(chan struct{})
}

func (m *mirror) progress() (revision int64, changed <-chan struct{}, failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.revision, m.changed, m.failure
}

// restart ends the watch, so that another begins: with reload, on an index that is loaded afresh.
func (m *mirror) restart(reload bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if reload {
		m.revision = 0
	}
	if m.endWatch != nil {
		m.endWatch()
	}
}

func (b *backend) Index() *store.Index {
	b.mirror.mu.Lock()
	defer b.mirror.mu.Unlock()
	return b.mirror.index
}

func (b *backend) CatchUp(ctx context.Context) error {
	began := time.Now()
	had, _, _ := b.mirror.progress()
	latest, revision, err := b.get(ctx, latestKey)
	if err != nil {
		return err
	}
	if revision < had { // etcd has been put back to a snapshot.
		b.mirror.restart(true)
	}
	for waited := false; ; waited = true {
		reached, changed, failure := b.mirror.progress()
		switch {
		case reached > 0 && reached >= latest.GetModRevision():
			return nil
		case failure != nil && waited: // One from before the call has had a chance to clear.
			return fault.Unavailable.Errorf("%w", failure)
		case time.Since(began) > b.patience:
			return fault.Unavailable.Errorf("the server has fallen behind %s; check etcd's health and load", b.url)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(watchLag):
			b.mirror.restart(false)
		}
	}
}

// follow keeps a mirror that has been loaded up until ctx ends.
func (b *backend) follow(ctx context.Context) {
	for {
		b.mirror.restart(!b.watch(ctx))
		select {
		case <-ctx.Done():
			return
		case <-time.After(followPause):
		}
		if revision, _, _ := b.mirror.progress(); revision == 0 {
			_ = b.load(ctx) // The calls that wait for the mirror report it.
		}
	}
}

func (b *backend) load(ctx context.Context) error {
	err := untilUncompacted(func() error {
		format, revision, err := b.get(ctx, formatKey)
		if err == nil {
			err = b.checkFormat(format)
		}
		index := store.NewIndex()
		apply := func(kv *mvccpb.KeyValue) error {
			entry, err := b.entry(ctx, kv, revision)
			if err != nil {
				return err
			}
			if err := index.Apply(entry); err != nil {
				return b.damaged(b.nameOf(kv), err)
			}
			return nil
		}
		for _, section := range store.Indexed {
			if err == nil {
				err = b.scan(ctx, folderOf(section), revision, loadPage, apply)
			}
		}
		if err == nil {
			b.mirror.update(func() { b.mirror.index, b.mirror.revision, b.mirror.failure = index, revision, nil })
		}
		return err
	})
	if err != nil {
		b.mirror.update(func() { b.mirror.failure = err })
	}
	return err
}

// watch applies changes until it is cut off, and reports whether the index is still sound. If it met damage, the next load names it.
func (b *backend) watch(ctx context.Context) (sound bool) {
	ctx, cancel := context.WithCancel(etcd.WithRequireLeader(ctx))
	defer cancel()
	m := &b.mirror
	var reached int64
	var index *store.Index
	// This also wakes the waiting calls, so that each gives the new watch its full time.
	m.update(func() { reached, index, m.endWatch = m.revision, m.index, cancel })
	if reached == 0 {
		return false
	}
	// A watcher of its own gets a stream of its own.
	watcher := etcd.NewWatcher(b.client)
	defer watcher.Close()
	// It starts a revision early, as etcd can drop the deletions of the very revision that it was compacted to.
	for response := range watcher.Watch(ctx, b.prefix+mirrored, etcd.WithPrefix(), etcd.WithRev(reached)) {
		entries, ok := b.entriesOf(ctx, response.Events, reached)
		if !ok || response.CompactRevision != 0 || index.Apply(entries...) != nil {
			return false
		}
		m.update(func() {
			if last := len(response.Events) - 1; last >= 0 && m.revision != 0 {
				m.revision = response.Events[last].Kv.ModRevision
			}
		})
	}
	return true
}

// entriesOf returns the changes after a revision. It fails if one cannot be read, or the store's format changed.
func (b *backend) entriesOf(ctx context.Context, events []*etcd.Event, after int64) (entries []store.Entry, ok bool) {
	for _, event := range events {
		switch key := b.nameOf(event.Kv); {
		case event.Kv.ModRevision <= after || key == latestKey:
		case key == formatKey:
			return nil, false
		case event.Type == etcd.EventTypeDelete:
			section, name := splitKey(key)
			entries = append(entries, store.Entry{Section: section, Key: name, Deleted: true})
		default:
			entry, err := b.entry(ctx, event.Kv, event.Kv.ModRevision)
			if err != nil {
				return nil, false
			}
			entries = append(entries, entry)
		}
	}
	return entries, true
}
