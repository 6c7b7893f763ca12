package etcdstore

import (
	"context"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
)

const (
	// A heartbeat is passed on within half its agent's period, but within these bounds.
	minPassOn, maxPassOn = 25 * time.Millisecond, time.Second
	// trustedFor is how long after etcd was last asked a heartbeat is judged without asking again.
	trustedFor = time.Second
	// maxBatches is how many batches of heartbeats may pile up before they are folded into one.
	maxBatches = 32
)

// pendingHeartbeats are those that this server has received, and not yet written to etcd for the other servers.
type pendingHeartbeats struct {
	mu    sync.Mutex
	beats stored.Heartbeats
	due   time.Time
	timer *time.Timer
}

func newPendingHeartbeats() *pendingHeartbeats { return &pendingHeartbeats{timer: time.NewTimer(0)} }

func (h *pendingHeartbeats) add(name string, at time.Time, within time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if due := time.Now().Add(within); h.beats == nil || due.Before(h.due) {
		h.due = due
		h.timer.Reset(within)
	}
	if h.beats == nil {
		h.beats = stored.Heartbeats{}
	}
	if at.After(h.beats[name]) {
		h.beats[name] = at
	}
}

func (h *pendingHeartbeats) take() (beats stored.Heartbeats) {
	h.mu.Lock()
	defer h.mu.Unlock()
	beats, h.beats = h.beats, nil
	return beats
}

// Confirm usually makes no request. A server that is cut off from etcd soon fails it, so that the agent tries another.
func (s *etcdStore) Confirm(ctx context.Context, name string, agent registry.Agent, at time.Time) (known bool, err error) {
	hear := func(c *contents) { known = c.hosts.Hear(name, agent, at) }
	if time.Since(*s.mirror.checkedAt.Load()) < trustedFor {
		s.mirror.recent(hear)
	}
	if !known {
		err = s.mirror.current(ctx, hear)
	}
	if known {
		s.heartbeats.add(name, at, min(max(agent.Heartbeat/2, minPassOn), maxPassOn))
	}
	return known, err
}

// passOnHeartbeats writes all that came since the last time as one batch, until ctx ends.
func (s *etcdStore) passOnHeartbeats(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-s.heartbeats.timer.C:
		case <-ctx.Done():
		}
		if beats := s.heartbeats.take(); beats != nil {
			// The last batch is written after ctx has ended.
			writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*firstAttempt)
			// Those that are lost are soon followed by others.
			_ = s.keys.write(writing, func(t *transaction) error { return t.putHeartbeats(writing, newStamp(), beats) })
			cancel()
		}
	}
}

func (t *transaction) putHeartbeats(ctx context.Context, stamp string, beats stored.Heartbeats) error {
	data, err := stored.EncodeHeartbeats(beats)
	if err != nil {
		return err
	}
	return t.put(ctx, heardFolder+stamp, data)
}

// foldHeartbeats replaces the batches with one that has every agent's latest, for the servers that start later.
func (s *etcdStore) foldHeartbeats(ctx context.Context) error {
	stamp := newStamp()
	var records []*registry.Record
	var batches int
	if err := s.mirror.current(ctx, func(c *contents) { records, batches = c.hosts.All(), c.batches }); err != nil || batches <= maxBatches {
		return err
	}
	beats := stored.Heartbeats{}
	for _, record := range records {
		if record.Agent.Heartbeat > 0 {
			beats[record.Name] = record.ObservedAt
		}
	}
	return s.keys.write(ctx, func(t *transaction) error {
		t.removeBefore(heardFolder, stamp)
		return t.putHeartbeats(ctx, stamp, beats)
	})
}
