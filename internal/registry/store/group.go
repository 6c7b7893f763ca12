package store

import (
	"context"
	"time"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxGroup bounds the writes of one commit, and so how long the first of them waits.
const maxGroup = 1024

// group lets concurrent writes share a commit. It has no timer: a lone write is
// committed at once, and those that come during a commit make up the next.
type group[W any] struct {
	// commit makes the writes durable, or none of them.
	commit   func([]W) error
	queue    chan queued[W]
	stopping chan struct{}
	stopped  chan struct{}
}

type queued[W any] struct {
	write W
	done  chan error
}

func startGroup[W any](commit func([]W) error) *group[W] {
	g := &group[W]{commit: commit, queue: make(chan queued[W]), stopping: make(chan struct{}), stopped: make(chan struct{})}
	go g.run()
	return g
}

// submit returns when the write is durable or has failed. Once taken, a write cannot be called back.
func (g *group[W]) submit(ctx context.Context, write W) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	select {
	case g.queue <- queued[W]{write, done}:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	case <-g.stopping:
		return fault.Unavailable.Errorf("the server is shutting down; try again when it is back")
	}
}

func (g *group[W]) run() {
	defer close(g.stopped)
	for {
		select {
		case first := <-g.queue:
			g.commitAll(g.gather(first))
		case <-g.stopping:
			return
		}
	}
}

func (g *group[W]) gather(first queued[W]) []queued[W] {
	batch := []queued[W]{first}
	for len(batch) < maxGroup {
		select {
		case next := <-g.queue:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

func (g *group[W]) commitAll(batch []queued[W]) {
	writes := make([]W, len(batch))
	for i, q := range batch {
		writes[i] = q.write
	}
	err := guard(func() error { return g.commit(writes) })
	for _, q := range batch {
		q.done <- err
	}
}

// every does a chore now and then, until the group stops.
func (g *group[W]) every(interval time.Duration, chore func()) {
	go func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				chore()
			case <-g.stopping:
				return
			}
		}
	}()
}

func (g *group[W]) stop() {
	close(g.stopping)
	<-g.stopped
}
