package etcdstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	// patience is how long a request is tried: long enough for several elections.
	patience = 20 * time.Second
	// firstAttempt is short, as a request that went to a leader that has died gets no answer.
	firstAttempt = 1500 * time.Millisecond
	// After shortAttempts each gets more time, as the request may be large or etcd slow.
	shortAttempts = 3
)

// do makes a request, again if need be. It must be safe to repeat.
func (k *keyspace) do(ctx context.Context, op etcd.Op) (etcd.OpResponse, error) {
	var attempts int
	attempt := func() (etcd.OpResponse, error) {
		attempts++
		allowed := firstAttempt * time.Duration(max(1, attempts-shortAttempts+1))
		var cause error
		ctx, cancel := context.WithTimeout(context.WithValue(etcd.WithRequireLeader(ctx), causeKey{}, &cause), allowed)
		defer cancel()
		response, err := k.client.Do(ctx, op)
		switch {
		case hopeless(err):
			err = backoff.Permanent(err)
		case err != nil && cause != nil:
			err = errors.New(status.Convert(cause).Message())
		}
		return response, err
	}
	pause := &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 250 * time.Millisecond}
	response, err := backoff.Retry(ctx, attempt, backoff.WithBackOff(pause), backoff.WithMaxElapsedTime(k.patience))
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		return response, ctx.Err()
	case errors.Is(err, rpctypes.ErrNoSpace):
		return response, fault.Unavailable.Errorf("%s is full; raise etcd's --quota-backend-bytes or run 'etcdctl defrag', then 'etcdctl alarm disarm'", k.url)
	case hopeless(err):
		return response, fault.Unavailable.Errorf("%s refused a request: %w; check etcd's settings and log", k.url, err)
	}
	return response, fault.Unavailable.Errorf("%s does not answer (%w); check its address, its TLS settings, and that most of its members are up", k.url, err)
}

func hopeless(err error) bool {
	refusal, isRefusal := errors.AsType[rpctypes.EtcdError](err)
	return errors.Is(err, rpctypes.ErrNoSpace) ||
		isRefusal && slices.Contains([]codes.Code{codes.InvalidArgument, codes.OutOfRange, codes.PermissionDenied, codes.Unauthenticated}, refusal.Code())
}

type causeKey struct{}

// noteCause keeps gRPC's account of a failure, such as a certificate that was refused. The etcd client says only that time ran out.
func noteCause(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if cause, wanted := ctx.Value(causeKey{}).(*error); wanted {
		*cause = err
	}
	return err
}
