//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// writes makes every kind of change, host after host, and remembers which were acknowledged.
type writes struct {
	b       *bench
	machine *topology.Machine
	job     placement.Job
	// acknowledged counts them.
	acknowledged atomic.Int64

	mu    sync.Mutex
	hosts []*history
}

// history is how far one host's changes got.
type history struct {
	number int
	name   string
	// done counts the steps that were acknowledged. The next may have been made or not.
	done   int
	planID string
}

// The steps, in order.
const (
	registered = iota + 1
	drained
	planned
	leased
	changed
	removed
)

func (b *bench) newWrites() *writes {
	return &writes{b: b, machine: registrytest.Machine(b, registrytest.DualRail), job: registrytest.Job(b, "n1")}
}

// oneHost takes a new host through the steps until one fails. Every fourth is removed in the end.
func (w *writes) oneHost(c client.Client) error {
	w.mu.Lock()
	h := &history{number: len(w.hosts) + 1, name: fmt.Sprint("n", len(w.hosts)+1)}
	w.hosts = append(w.hosts, h)
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(w.b.Context(), time.Minute)
	defer cancel()
	for h.done < changed || h.done < removed && h.number%4 == 0 {
		if err := w.step(ctx, c, h); err != nil {
			return fmt.Errorf("step %d of %s: %w", h.done+1, h.name, err)
		}
		h.done++
		w.acknowledged.Add(1)
	}
	return nil
}

var errNotKept = errors.New("the plan came without an ID")

func (w *writes) step(ctx context.Context, c client.Client, h *history) (err error) {
	switch h.done + 1 {
	case registered:
		_, err = c.Register(ctx, h.name, w.machine)
	case drained:
		err = c.Drain(ctx, h.name, "mlx4_0:1", h.name)
	case planned:
		job := w.job
		job.Hosts = slices.Clone(job.Hosts)
		job.Hosts[0].Name = h.name
		plan, err := c.Plan(ctx, job)
		if err != nil {
			return err
		}
		if plan.ID == "" {
			return errNotKept
		}
		if h.planID = plan.ID; registrytest.PortsInUse(plan)[h.name+"/mlx4_0:1"] {
			w.b.Errorf("the plan for %s uses the port that was drained before it", h.name)
		}
	case leased:
		err = c.ReportLeases(ctx, h.name, []client.Lease{{Job: client.JobID(h.number), Host: h.name, State: cluster.Held}})
	case changed:
		// A topology of its own, for the store to add and later to drop.
		node := w.machine.Node.WithOwnCards()
		node.Cards[0].Ports[0].Netdev = h.name
		_, err = c.Register(ctx, h.name, &topology.Machine{Node: node})
	case removed:
		err = c.RemoveNode(ctx, h.name)
	}
	return err
}

// start runs a writer on each client until its first failure or stop, which returns the failures.
func (w *writes) start(clients ...client.Client) (stop func() []error) {
	var writers sync.WaitGroup
	var stopping atomic.Bool
	failures := make([]error, len(clients))
	for i, c := range clients {
		writers.Go(func() {
			for failures[i] == nil && !stopping.Load() {
				failures[i] = w.oneHost(c)
			}
		})
	}
	stop = func() []error {
		stopping.Store(true)
		writers.Wait()
		return slices.DeleteFunc(slices.Clone(failures), func(err error) bool { return err == nil })
	}
	w.b.Cleanup(func() { stop() })
	return stop
}

func (w *writes) awaitMore(count int64) {
	w.b.Helper()
	goal := w.acknowledged.Load() + count
	w.b.await("writes", func() bool { return w.acknowledged.Load() >= goal })
}

// expectAll fails for each acknowledged change that a server lacks.
func (w *writes) expectAll(c client.Client) {
	w.b.Helper()
	ctx := w.b.Context()
	nodes, err := c.Nodes(ctx)
	w.b.must(err)
	ports := map[string]*topology.Port{}
	for _, node := range nodes {
		ports[node.Name] = &node.Topology.Cards[0].Ports[0]
	}
	for _, h := range w.hosts {
		port, lost := ports[h.name], func(what string) { w.b.Errorf("%s got to step %d, but %s was lost", h.name, h.done, what) }
		switch {
		case port == nil:
			if mayBeRemoved := h.done >= changed && h.number%4 == 0; h.done >= registered && !mayBeRemoved {
				lost("its registration")
			}
		case h.done >= removed:
			lost("its removal")
		case h.done >= drained && (port.Drain == nil || port.Drain.Reason != h.name):
			lost("its drain")
		case h.done >= changed && port.Netdev != h.name:
			lost("its second registration")
		}
		if h.done >= planned {
			_, err := c.StoredPlan(ctx, h.planID)
			w.b.must(err)
		}
		if leases, err := c.Leases(ctx, client.LeaseQuery{Job: client.JobID(h.number)}); h.done >= leased && len(leases) != 1 {
			lost(fmt.Sprintf("its lease (%v)", err))
		}
	}
}
