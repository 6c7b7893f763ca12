package server

import (
	"context"
	"fmt"
	"path"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxCallTime frees what a call holds when its client stops sending or reading.
const maxCallTime = 2 * time.Minute

// limitCallTime runs as gRPC makes a stream, since a later deadline would not interrupt its reads and writes.
func limitCallTime(ctx context.Context, info *tap.Info) (context.Context, error) {
	if rules[info.FullMethodName].load == endless {
		return ctx, nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	_ = cancel // gRPC cancels the parent when the call ends.
	return ctx, nil
}

// streamRegistrar registers unary methods as streams, which clients cannot tell apart. gRPC runs a stream's
// interceptor before it reads the request, but a unary one only when it has decoded up to 32 MiB from anyone.
type streamRegistrar struct{ *grpc.Server }

func (r streamRegistrar) RegisterService(original *grpc.ServiceDesc, implementation any) {
	streamed := *original
	streamed.Methods, streamed.Streams = nil, slices.Clone(original.Streams)
	for _, method := range original.Methods {
		handler := func(handlers any, stream grpc.ServerStream) error {
			response, err := method.Handler(handlers, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(response)
		}
		streamed.Streams = append(streamed.Streams, grpc.StreamDesc{StreamName: method.MethodName, Handler: handler, ServerStreams: true})
	}
	r.Server.RegisterService(&streamed, implementation)
}

// intercept runs round every handler. It admits the call under its rule and its caller's quota.
func (s *Server) intercept(handlers any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	ctx := stream.Context()
	c := &call{ServerStream: stream, server: s, rule: rules[info.FullMethod], connection: connectionOf(ctx)}
	defer c.finish(path.Base(info.FullMethod), time.Now(), &err)
	if c.proof, c.quota, err = s.identify(ctx, c.connection); err != nil {
		return err
	}
	if err := c.rule.who.admits(c.proof.Caller); err != nil {
		return err
	}
	end, err := c.quota.startCall(ctx)
	if err != nil {
		return err
	}
	defer end()
	return handle(handlers, c)
}

// call is the stream that a handler sees.
type call struct {
	grpc.ServerStream
	server     *Server
	rule       rule
	connection *connection
	proof      proof
	quota      *quota
	// releases gives back what the latest request holds.
	releases []func()
}

func (c *call) Context() context.Context {
	return caller.With(c.ServerStream.Context(), c.proof.Caller)
}

// RecvMsg reads a request, and decodes it once the caller's quota has room for the work.
func (c *call) RecvMsg(into any) error {
	c.release()
	request := into.(proto.Message)
	data, err := c.read(request)
	if err == nil && c.rule.load == heavy {
		err = c.hold(c.quota.heavyCalls, 1)
	}
	if err != nil {
		return err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, request); err != nil {
		return fault.Invalid.Errorf("the request cannot be decoded (%w); build the client from this release's .proto files", err)
	}
	if c.rule.who == thatNode && c.proof.Role == caller.Node {
		return c.server.checkHost(c.Context(), c.connection, c.proof, hostOf(request))
	}
	return nil
}

// read returns a request's bytes once there is memory to decode them. Until
// then, flow control keeps the caller's further requests at its own end.
func (c *call) read(request proto.Message) (data []byte, err error) {
	if err := c.quota.reads.Acquire(c.Context(), 1); err != nil {
		return nil, err
	}
	defer c.quota.reads.Release(1)
	if err := c.ServerStream.RecvMsg(&data); err != nil {
		return nil, err
	}
	weight, err := weigh(data, request.ProtoReflect().Descriptor(), c.rule.maxBytes)
	if err != nil || weight <= smallRequest {
		return data, err
	}
	if err := c.hold(c.quota.memory, weight); err != nil {
		return nil, err
	}
	return data, c.hold(c.server.requestMemory, weight)
}

func (c *call) hold(resource *semaphore.Weighted, amount int64) error {
	err := resource.Acquire(c.Context(), amount)
	if err == nil {
		c.releases = append(c.releases, func() { resource.Release(amount) })
	}
	return err
}

func (c *call) release() {
	for _, release := range c.releases {
		release()
	}
	c.releases = nil
}

// finish turns the call's error or panic into a gRPC status, and logs refusals and the server's own failures.
func (c *call) finish(method string, began time.Time, err *error) {
	c.release()
	log := c.server.log
	if cause := recover(); cause != nil {
		log.Error("panic", "method", method, "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, "the server hit a bug; please report it with the server's log")
	}
	*err = wire.EncodeError(*err)
	outcome := status.Convert(*err)
	c.server.metrics.Called(method, outcome.Code().String(), time.Since(began))
	switch outcome.Code() {
	case codes.Internal, codes.Unavailable:
		log.Error("call failed", "method", method, "by", c.proof.Name, "error", outcome.Message())
	case codes.PermissionDenied:
		log.Warn("call denied", "method", method, "by", c.proof.Name, "from", c.connection.from(), "error", outcome.Message())
	case codes.ResourceExhausted:
		log.Warn("call past a limit", "method", method, "by", c.proof.Name, "from", c.connection.from(), "error", outcome.Message())
	default:
	}
}
