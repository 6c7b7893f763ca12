package etcdstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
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
)

// mirror keeps the mirrored keys in memory by watching them.
type mirror struct {
	keys      *keyspace
	retention store.Retention
	// checkedAt is when it was last known to be current.
	checkedAt atomic.Pointer[time.Time]

	mu       sync.RWMutex
	contents *contents
	// failure is why the contents cannot be loaded. stale is set until they have been.
	failure error
	stale   bool
	// changed is closed and replaced whenever those change.
	changed chan struct{}
	// rewatch ends the watch, which began at watchedAt.
	rewatch   context.CancelFunc
	watchedAt time.Time
}

func newMirror(ctx context.Context, keys *keyspace, retention store.Retention) (m *mirror, err error) {
	m = &mirror{keys: keys, retention: retention, changed: make(chan struct{}), rewatch: func() {}}
	m.checkedAt.Store(new(time.Time))
	m.contents, err = m.load(ctx)
	return m, err
}

// current calls read with contents that have every write that any server has acknowledged so far.
func (m *mirror) current(ctx context.Context, read func(*contents)) error {
	var had int64
	m.recent(func(c *contents) { had = c.revision })
	start := time.Now()
	latest, revision, err := m.keys.get(ctx, latestKey)
	if err != nil {
		return err
	}
	if revision < had {
		// etcd has been put back to a snapshot.
		m.update(func() { m.stale = true; m.rewatch() })
	}
	for {
		m.mu.RLock()
		changed, failure := m.changed, m.failure
		caughtUp := !m.stale && m.contents.revision >= latest.GetModRevision()
		m.mu.RUnlock()
		if caughtUp {
			m.checkedAt.Store(&start)
			m.recent(read)
			return nil
		}
		if err := m.await(ctx, changed, failure, start); err != nil {
			return err
		}
	}
}

// await waits for the mirror to move. A failure from before the call began is given one chance to clear.
func (m *mirror) await(ctx context.Context, changed <-chan struct{}, failure error, start time.Time) error {
	switch waited := time.Since(start); {
	case failure != nil && waited > watchLag:
		return fault.Unavailable.Errorf("%w", failure)
	case waited > m.keys.patience:
		return fault.Unavailable.Errorf("the server has fallen behind %s; check etcd's health and load", m.keys.url)
	}
	select {
	case <-changed:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(watchLag):
		m.mu.RLock()
		defer m.mu.RUnlock()
		if time.Since(m.watchedAt) > watchLag {
			m.rewatch()
		}
	}
	return nil
}

// recent is current without asking etcd, so the contents may lack the latest writes.
func (m *mirror) recent(read func(*contents)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	read(m.contents)
}

func (m *mirror) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// follow keeps the mirror up until ctx ends.
func (m *mirror) follow(ctx context.Context) {
	for {
		var stale bool
		m.recent(func(*contents) { stale = m.stale })
		if stale {
			loaded, err := m.load(ctx)
			m.update(func() {
				if m.failure, m.stale = err, err != nil; err == nil {
					m.contents = loaded
				}
			})
			stale = err != nil
		}
		if !stale && m.watch(ctx) != nil {
			m.update(func() { m.stale = true })
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(followPause):
		}
	}
}

func (m *mirror) load(ctx context.Context) (*contents, error) {
	return untilUncompacted(func() (*contents, error) {
		format, revision, err := m.keys.get(ctx, formatKey)
		if err == nil {
			err = m.keys.checkFormat(format)
		}
		c := newContents(m.retention)
		c.revision = revision
		for _, s := range c.sections() {
			if err != nil {
				break
			}
			err = m.keys.scan(ctx, s.folder, revision, s.page, func(kv *mvccpb.KeyValue) error {
				value, err := m.keys.value(ctx, kv, revision)
				if err != nil {
					return err
				}
				if err := s.apply(change{key: m.keys.nameOf(kv), value: value, revision: kv.ModRevision}); err != nil {
					return m.keys.damaged(m.keys.nameOf(kv), err)
				}
				return nil
			})
		}
		return c, err
	})
}

// errReload ends a watch that cannot go on from where the mirror is. If there is a fault, loading will name it.
var errReload = errors.New("the mirror must be loaded again")

// watch applies changes until it is cut off. After an error the contents cannot be relied on.
func (m *mirror) watch(ctx context.Context) error {
	watching, cancel := context.WithCancel(etcd.WithRequireLeader(ctx))
	defer cancel()
	var from int64
	m.update(func() {
		m.rewatch, m.watchedAt, from = cancel, time.Now(), m.contents.revision+1
		if m.stale {
			cancel()
		}
	})
	// A watcher of its own gets a stream of its own.
	watcher := etcd.NewWatcher(m.keys.client)
	defer watcher.Close()
	// It starts a revision early, as etcd can drop the deletions of the very revision that it was compacted to.
	for response := range watcher.Watch(watching, m.keys.prefix+mirrored, etcd.WithPrefix(), etcd.WithRev(from-1)) {
		if response.CompactRevision != 0 {
			return errReload
		}
		changes, err := m.decode(ctx, response.Events, from)
		if err != nil {
			return err
		}
		m.update(func() {
			if err = m.contents.apply(changes); err != nil {
				m.stale = true
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) decode(ctx context.Context, events []*etcd.Event, from int64) (changes []change, err error) {
	for _, event := range events {
		c := change{key: m.keys.nameOf(event.Kv), deleted: event.Type == etcd.EventTypeDelete, revision: event.Kv.ModRevision}
		switch {
		case c.revision < from:
			continue
		case c.key == formatKey:
			return nil, errReload
		case c.key != latestKey && !c.deleted:
			if c.value, err = m.keys.value(ctx, event.Kv, c.revision); err != nil {
				return nil, err
			}
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// apply takes whole transactions, as a watch delivers them.
func (c *contents) apply(changes []change) error {
	sections := c.sections()
	for _, change := range changes {
		for _, s := range sections {
			if err := s.apply(change); err != nil {
				return err
			}
		}
		c.revision = change.revision
	}
	return nil
}
