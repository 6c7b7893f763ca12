package client

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

const (
	// maxPatience is how long a server may be silent, first on a call and then on a
	// health check, before the call moves on. A server that is only busy passes the check.
	maxPatience = time.Second
	// The pauses between rounds of the servers double from the first to the last.
	firstPause, lastPause = 25 * time.Millisecond, 400 * time.Millisecond
)

// remote is the Client that carries each call to the first of its servers that answers.
//
// Every RPC is safe to repeat. A change sets a state rather than adding to one, and a
// repeated plan leaves only a spare that expires. RemoveNode alone would answer differently.
type remote struct {
	servers []*server
	// preferred is the position of the server that answered last.
	preferred atomic.Int32
}

// api has a method for each RPC.
type api = pb.RailyardServiceClient

// ask makes a call that has one answer, as in ask(ctx, c, api.GetNode, request).
func ask[Request, Answer any](ctx context.Context, c *remote, rpc func(api, context.Context, Request, ...grpc.CallOption) (Answer, error), request Request) (answer Answer, _ error) {
	err := c.call(ctx, func(ctx context.Context, server api) (err error) {
		answer, err = rpc(server, ctx, request)
		return err
	})
	return answer, err
}

// askForAll receives a whole stream, so that one which breaks off can be asked for again elsewhere.
func askForAll[Request, Part any](ctx context.Context, c *remote, rpc func(api, context.Context, Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Part], error), request Request) (parts []*Part, _ error) {
	err := c.call(ctx, func(ctx context.Context, server api) error {
		stream, err := rpc(server, ctx, request)
		for parts = nil; err == nil; {
			var part *Part
			if part, err = stream.Recv(); errors.Is(err, io.EOF) {
				return nil
			}
			parts = append(parts, part)
		}
		return err
	})
	return parts, err
}

// attempt makes a call on one server.
type attempt func(context.Context, api) error

// call goes round several servers for most of a second, since gRPC fails a call at
// once while it waits to reconnect, though the server may be back.
func (c *remote) call(ctx context.Context, try attempt) error {
	for pause := firstPause; ; pause *= 2 {
		// After the first round, a server that is slow is better than none.
		answered, err := c.round(ctx, try, len(c.servers) > 1 && pause == firstPause)
		deadline, bounded := ctx.Deadline()
		if answered || len(c.servers) == 1 || pause > lastPause || bounded && time.Until(deadline) < 2*pause {
			return err
		}
		for _, s := range c.servers {
			s.conn.ResetConnectBackoff()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// round tries each server once, from the preferred one on. Unless one answered, the error says what became of each.
func (c *remote) round(ctx context.Context, try attempt, watched bool) (answered bool, _ error) {
	count, first := len(c.servers), int(c.preferred.Load())
	failures := make([]error, count)
	for turn := range count {
		position := (first + turn) % count
		s := c.servers[position]
		err := s.attempt(ctx, try, watched, count)
		if err == nil {
			c.preferred.Store(int32(position))
			return true, nil
		}
		if failures[position] = s.failure(err); status.Code(err) != codes.Unavailable {
			return true, failures[position]
		}
	}
	return false, errors.Join(slices.CompactFunc(failures, func(a, b error) bool { return a.Error() == b.Error() })...)
}

func (c *remote) Close() (err error) {
	for _, s := range c.servers {
		err = errors.Join(err, s.conn.Close())
	}
	return err
}

// attempt makes the call. If it is watched, a server that has stopped, or lost power
// or its store, is given up in time for the others, though its connection stays open.
func (s *server) attempt(ctx context.Context, try attempt, watched bool, servers int) error {
	if !watched {
		return try(ctx, pb.NewRailyardServiceClient(s.conn))
	}
	patience := maxPatience
	if deadline, has := ctx.Deadline(); has {
		patience = min(patience, time.Until(deadline)/time.Duration(3*servers))
	}
	callCtx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	go func() {
		for s.alive(callCtx, patience) {
		}
		giveUp()
	}()
	err := try(callCtx, pb.NewRailyardServiceClient(s.conn))
	if status.Code(err) == codes.Canceled && ctx.Err() == nil {
		return status.Error(codes.Unavailable, "silent")
	}
	return err
}

// alive waits, then asks whether the server is there and can reach its store. One that refuses the check is there too.
func (s *server) alive(ctx context.Context, patience time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(patience):
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := healthpb.NewHealthClient(s.conn).Check(ctx, &healthpb.HealthCheckRequest{})
	return status.Code(err) != codes.DeadlineExceeded && answer.GetStatus() != healthpb.HealthCheckResponse_NOT_SERVING
}
