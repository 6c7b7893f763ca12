package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/placement"
)

// lastKnownStore wraps the store for one plan. If etcd does not answer, it supplies the
// nodes as this server last knew them, so that an outage of the store stops no job.
type lastKnownStore struct {
	*store.Store
	// away is why the store could not be read.
	away error
}

// Records waits for most of the call's time, so that a client that has another server has moved on by then.
func (l *lastKnownStore) Records(ctx context.Context, names []string) ([]*registry.Record, error) {
	waiting, cancel := mostOf(ctx)
	defer cancel()
	records, err := l.Store.Records(waiting, names)
	if err == nil || ctx.Err() != nil {
		return records, err
	}
	if records = l.LastKnown(names); slices.Contains(records, nil) {
		return nil, err
	}
	l.away = fmt.Errorf("it rests on the nodes as last known, since the store did not answer: %w", err)
	return records, nil
}

// PutPlan does not wait for the store a second time.
func (l *lastKnownStore) PutPlan(ctx context.Context, plan *placement.Plan) error {
	if l.away != nil {
		return l.away
	}
	waiting, cancel := mostOf(ctx)
	defer cancel()
	return l.Store.PutPlan(waiting, plan)
}

// mostOf leaves a quarter of the time for the answer. Every call that plans has a deadline.
func mostOf(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Deadline()
	return context.WithTimeout(ctx, time.Until(deadline)*3/4)
}
