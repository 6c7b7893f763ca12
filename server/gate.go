package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/tap"

	"github.com/railyard-hpc/railyard/internal/registry/metrics"
)

const (
	// maxCallTime frees what a call holds when its client stops sending or reading.
	maxCallTime = 2 * time.Minute
	// maxRegistering is how many registrations are worked on at once: enough to
	// share commits, and few enough that a plan soon gets a CPU when a whole cluster boots.
	maxRegistering = 128
	// sharedMemory is for all large requests. No one caller can fill it.
	sharedMemory = 2 * callerMemory
)

// gate stands before every handler. It is no interceptor, because gRPC runs
// those only when it has read and decoded the request, whoever sent it.
type gate struct {
	*grpc.Server
	access  Access
	log     *slog.Logger
	metrics *metrics.Metrics
	current atomic.Pointer[settings]

	accounts  accounts
	strangers strangers
	anonymous *account

	connTurns                                       connTurns
	checkingReports, registering, unmunging, memory *semaphore.Weighted
}

// settings is what a reload replaces. A call sees one from start to end.
type settings struct {
	service   *service
	tlsConfig *tls.Config
	clientCAs *x509.CertPool
}

// RegisterService puts the gate before each of a service's handlers.
func (g *gate) RegisterService(original *grpc.ServiceDesc, implementation any) {
	// A reload replaces railyard's own service.
	current := func() any { return implementation }
	if _, ours := implementation.(*service); ours {
		current = func() any { return g.current.Load().service }
	}
	gated := *original
	gated.Methods, gated.Streams = slices.Clone(original.Methods), slices.Clone(original.Streams)
	for i, method := range original.Methods {
		name := "/" + original.ServiceName + "/" + method.MethodName
		gated.Methods[i].Handler = func(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (response any, err error) {
			err = g.serve(ctx, name, receive, func(c *call) (err error) {
				if response, err = method.Handler(current(), c.ctx, c.receive, nil); err == nil {
					response, err = c.encode(response)
				}
				return err
			})
			return response, err
		}
	}
	for i, method := range original.Streams {
		name := "/" + original.ServiceName + "/" + method.StreamName
		gated.Streams[i].Handler = func(_ any, stream grpc.ServerStream) error {
			return g.serve(stream.Context(), name, stream.RecvMsg, func(c *call) error {
				return method.Handler(current(), gatedStream{stream, c})
			})
		}
	}
	g.Server.RegisterService(&gated, implementation)
}

type gatedStream struct {
	grpc.ServerStream
	call *call
}

func (s gatedStream) Context() context.Context  { return s.call.ctx }
func (s gatedStream) RecvMsg(request any) error { return s.call.receive(request) }

func (s gatedStream) SendMsg(response any) error {
	encoded, err := s.call.encode(response)
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(encoded)
}

// limitCallTime runs as gRPC makes a stream, since a later deadline would not interrupt its reads and writes.
func limitCallTime(ctx context.Context, info *tap.Info) (context.Context, error) {
	if rules[info.FullMethodName].load == endless {
		return ctx, nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	_ = cancel // gRPC cancels the parent when the call ends.
	return ctx, nil
}
