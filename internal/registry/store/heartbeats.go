package store

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/registry"
	storev1 "github.com/railyard-hpc/railyard/proto/railyard/store/v1"
)

const (
	// trustedFor is how long after the index last caught up a heartbeat is judged by it alone.
	trustedFor = time.Second
	// saveTime outlasts an election in etcd.
	saveTime = 5 * time.Second
	// maxBatches is how many batches of heartbeats may pile up before they are folded into one.
	maxBatches = 32
)

// unsavedHeartbeats are those that this server has received and not yet written. They go out as one batch.
type unsavedHeartbeats struct {
	// saving lets Close wait for a batch that is on its way.
	saving sync.Mutex

	mu      sync.Mutex
	heardAt map[string]int64
	// timer, unless nil, saves them when they are due.
	timer *time.Timer
	due   time.Time
}

// Confirm implements registry.Store. It seldom asks the backend, but a server
// that is cut off from etcd soon fails it, so that the agent tries another.
func (s *Store) Confirm(ctx context.Context, name string, agent registry.Agent, at time.Time) (bool, error) {
	hear := func() bool { return s.backend.Index().hosts.Hear(name, agent, at) }
	if time.Since(time.Unix(0, s.caughtUpAt.Load())) > trustedFor || !hear() {
		if err := s.Ping(ctx); err != nil || !hear() {
			return false, err
		}
	}
	h, delay := &s.heartbeats, s.backend.HeartbeatDelay(agent.Heartbeat)
	h.mu.Lock()
	defer h.mu.Unlock()
	if due := time.Now().Add(delay); h.timer == nil {
		h.heardAt, h.timer, h.due = map[string]int64{}, time.AfterFunc(delay, s.saveHeartbeats), due
	} else if due.Before(h.due) {
		h.timer.Reset(delay)
		h.due = due
	}
	h.heardAt[name] = max(h.heardAt[name], at.UnixNano())
	return true, nil
}

func (h *unsavedHeartbeats) take() (heardAt map[string]int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer != nil {
		h.timer.Stop()
	}
	heardAt, h.heardAt, h.timer = h.heardAt, nil, nil
	return heardAt
}

// saveHeartbeats reports no failure: lost heartbeats are soon followed by others, and the next real write names the cause.
func (s *Store) saveHeartbeats() {
	s.heartbeats.saving.Lock()
	defer s.heartbeats.saving.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), saveTime)
	defer cancel()
	if heardAt := s.heartbeats.take(); heardAt != nil {
		if batch, err := newBatch(heardAt); err == nil {
			_, _ = s.backend.Commit(ctx, batch)
		}
	}
}

func newBatch(heardAt map[string]int64) (Write, error) {
	data, err := proto.Marshal(&storev1.Heartbeats{HeardAt: heardAt})
	return Write{Entries: []Entry{put(Heard, rand.Text(), data)}}, err
}

// applyHeartbeats credits each heartbeat to the host's current agent. One from an earlier agent does no
// harm, as it is older than the current agent's registration and so changes nothing.
func (x *Index) applyHeartbeats(e Entry) error {
	var batch storev1.Heartbeats
	err := proto.Unmarshal(e.Value, &batch)
	for name, at := range batch.GetHeardAt() {
		if record := x.hosts.Get(name); record != nil {
			x.hosts.Hear(name, record.Agent, time.Unix(0, at).UTC())
		}
	}
	return err
}

// foldHeartbeats replaces the batches with one that has every agent's latest, for the servers that start later.
func (s *Store) foldHeartbeats(ctx context.Context) error {
	return s.write(ctx, func(x *Index) ([]Write, error) {
		if len(x.versions[Heard]) <= maxBatches {
			return nil, nil
		}
		heardAt := map[string]int64{}
		for _, record := range x.hosts.All() {
			if record.Agent.Heartbeat > 0 {
				heardAt[record.Name] = record.ObservedAt.UnixNano()
			}
		}
		batch, err := newBatch(heardAt)
		writes := []Write{batch}
		for key := range x.versions[Heard] {
			writes = append(writes, Write{Entries: []Entry{deletion(Heard, key)}})
		}
		return writes, err
	})
}
