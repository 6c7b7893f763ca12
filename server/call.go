package server

import (
	"context"
	"fmt"
	"path"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxHeartbeatBytes tells a report without a machine from one that has it.
const maxHeartbeatBytes = 256

// call is one RPC on its way through the gate.
type call struct {
	*gate
	ctx        context.Context
	method     string
	rule       rule
	connection *connection
	proof      proof
	account    *account
	receiveRaw func(any) error
	// releases gives back what the latest request holds.
	releases []func()
}

// serve admits a call and turns its outcome into a gRPC status.
func (g *gate) serve(ctx context.Context, method string, receiveRaw func(any) error, handle func(*call) error) (err error) {
	c := &call{gate: g, method: path.Base(method), rule: rules[method], connection: connectionOf(ctx), receiveRaw: receiveRaw}
	defer c.finish(time.Now(), &err)
	if c.proof, c.account, err = g.identify(ctx, c.connection); err != nil {
		return err
	}
	if err := c.rule.who.admits(c.proof.Caller); err != nil {
		return err
	}
	defer c.account.end()
	if err := c.account.begin(); err != nil {
		return err
	}
	c.ctx = caller.With(ctx, c.proof.Caller)
	return handle(c)
}

// receive reads a request, waits for its turn, and only then decodes it.
func (c *call) receive(into any) error {
	c.release()
	request := into.(proto.Message)
	data, err := c.read(request)
	if err != nil {
		return err
	}
	switch {
	case c.rule.load == heavy:
		err = c.hold(c.account.heavy, 1)
	case c.rule.load == registration && len(data) > maxHeartbeatBytes:
		err = c.hold(c.registering, 1)
	}
	if err != nil {
		return err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, request); err != nil {
		return fault.Invalid.Errorf("the request cannot be decoded (%w); build the client from this release's .proto files", err)
	}
	if c.rule.who == thatNode && c.proof.Role == caller.Node {
		return c.checkHost(c.ctx, c.connection, c.proof, hostOf(request))
	}
	return nil
}

// read returns a request's bytes once there is memory to decode them. Until
// then, flow control keeps the caller's further requests at its own end.
func (c *call) read(request proto.Message) ([]byte, error) {
	if err := c.account.receiving.Acquire(c.ctx, 1); err != nil {
		return nil, err
	}
	defer c.account.receiving.Release(1)
	raw := rawRequest{maxBytes: c.rule.maxBytes}
	if err := c.receiveRaw(&raw); err != nil {
		return nil, err
	}
	weight, err := raw.weigh(request.ProtoReflect().Descriptor())
	if err != nil || weight <= smallRequest {
		return raw.data, err
	}
	if err := c.hold(c.account.memory, weight); err != nil {
		return nil, err
	}
	return raw.data, c.hold(c.memory, weight)
}

func (c *call) hold(resource *semaphore.Weighted, amount int) error {
	err := resource.Acquire(c.ctx, int64(amount))
	if err == nil {
		c.releases = append(c.releases, func() { resource.Release(int64(amount)) })
	}
	return err
}

func (c *call) release() {
	for _, release := range c.releases {
		release()
	}
	c.releases = nil
}

// finish keeps a panic within its call, and logs refusals and the failures that are the server's own.
func (c *call) finish(began time.Time, err *error) {
	c.release()
	if cause := recover(); cause != nil {
		c.log.Error("panic", "method", c.method, "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, "the server hit a bug; please report it with the server's log")
	}
	*err = wire.EncodeError(*err)
	outcome := status.Convert(*err)
	c.metrics.Called(c.method, outcome.Code().String(), time.Since(began))
	switch outcome.Code() {
	case codes.Internal, codes.Unavailable:
		c.log.Error("call failed", "method", c.method, "by", c.proof.Name, "error", outcome.Message())
	case codes.PermissionDenied:
		c.log.Warn("call denied", "method", c.method, "by", c.proof.Name, "from", c.connection.from(), "error", outcome.Message())
	case codes.ResourceExhausted:
		c.log.Warn("call past a limit", "method", c.method, "by", c.proof.Name, "from", c.connection.from(), "error", outcome.Message())
	default:
	}
}
