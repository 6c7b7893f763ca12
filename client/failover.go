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
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

const (
	// maxPatience is how long a server may be silent, first on a call and then on a
	// health check, before the call moves on. A server that is only busy passes the check.
	maxPatience = time.Second
	// The pauses between rounds of the servers double from the first to the last.
	firstPause, lastPause = 25 * time.Millisecond, 400 * time.Millisecond
)

// serverList carries each call to the first of its servers that answers, and returns errors with their kinds.
//
// Every RPC is safe to repeat. A change sets a state rather than adding to one, and a
// repeated plan leaves only a spare that expires. RemoveNode alone would answer differently.
type serverList struct {
	servers []*server
	// preferred is the position of the server that answered last.
	preferred atomic.Int32
}

// Invoke implements grpc.ClientConnInterface.
func (l *serverList) Invoke(ctx context.Context, method string, request, response any, _ ...grpc.CallOption) error {
	mayBeDone := false
	return l.call(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		var reached peer.Peer
		err := conn.Invoke(ctx, method, request, response, grpc.Peer(&reached))
		if mayBeDone && method == pb.RailyardService_RemoveNode_FullMethodName && status.Code(err) == codes.NotFound {
			return nil
		}
		mayBeDone = mayBeDone || reached.Addr != nil
		return err
	})
}

// NewStream implements grpc.ClientConnInterface, for a call with one request.
func (l *serverList) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return &wholeStream{servers: l, ctx: ctx, desc: desc, method: method}, nil
}

// attempt makes a call on one server.
type attempt func(context.Context, *grpc.ClientConn) error

// call goes round several servers for most of a second, since gRPC fails a call at
// once while it waits to reconnect, though the server may be back.
func (l *serverList) call(ctx context.Context, try attempt) error {
	for pause := firstPause; ; pause *= 2 {
		// After the first round, a server that is slow is better than none.
		answered, err := l.round(ctx, try, len(l.servers) > 1 && pause == firstPause)
		deadline, bounded := ctx.Deadline()
		if answered || len(l.servers) == 1 || pause > lastPause || bounded && time.Until(deadline) < 2*pause {
			return err
		}
		for _, s := range l.servers {
			s.conn.ResetConnectBackoff()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// round tries each server once, from the preferred one on. Unless one answered, the error says what became of each.
func (l *serverList) round(ctx context.Context, try attempt, watched bool) (answered bool, _ error) {
	count, first := len(l.servers), int(l.preferred.Load())
	failures := make([]error, count)
	for turn := range count {
		position := (first + turn) % count
		s := l.servers[position]
		err := s.attempt(ctx, try, watched, count)
		if err == nil {
			l.preferred.Store(int32(position))
			return true, nil
		}
		if failures[position] = s.failure(err); status.Code(err) != codes.Unavailable {
			return true, failures[position]
		}
	}
	return false, errors.Join(slices.CompactFunc(failures, func(a, b error) bool { return a.Error() == b.Error() })...)
}

func (l *serverList) close() (err error) {
	for _, s := range l.servers {
		err = errors.Join(err, s.conn.Close())
	}
	return err
}

// attempt makes the call. If it is watched, a server that has stopped, or lost power
// or its store, is given up in time for the others, though its connection stays open.
func (s *server) attempt(ctx context.Context, try attempt, watched bool, servers int) error {
	if !watched {
		return try(ctx, s.conn)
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
	err := try(callCtx, s.conn)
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

// wholeStream receives all of an answer before it hands out any, so that one
// which breaks off can be asked for again elsewhere.
type wholeStream struct {
	grpc.ClientStream // nil: only the methods below are used
	servers           *serverList
	ctx               context.Context
	desc              *grpc.StreamDesc
	method            string
	request           any
	received          bool
	parts             []proto.Message
}

func (w *wholeStream) SendMsg(request any) error {
	w.request = request
	return nil
}

func (*wholeStream) CloseSend() error { return nil }

func (w *wholeStream) RecvMsg(into any) error {
	part := into.(proto.Message)
	if !w.received {
		if err := w.servers.call(w.ctx, func(ctx context.Context, conn *grpc.ClientConn) error { return w.receive(ctx, conn, part) }); err != nil {
			return err
		}
		w.received = true
	}
	if len(w.parts) == 0 {
		return io.EOF
	}
	proto.Merge(part, w.parts[0])
	w.parts[0], w.parts = nil, w.parts[1:]
	return nil
}

func (w *wholeStream) receive(ctx context.Context, conn *grpc.ClientConn, like proto.Message) error {
	w.parts = nil
	stream, err := conn.NewStream(ctx, w.desc, w.method)
	if err != nil {
		return err
	}
	// A send that the server cut short is explained by the first receive.
	if err := stream.SendMsg(w.request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for {
		part := like.ProtoReflect().New().Interface()
		if err := stream.RecvMsg(part); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		w.parts = append(w.parts, part)
	}
}
