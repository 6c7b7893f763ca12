// Package server serves railyard's gRPC API from a store, to callers that it knows.
//
// A connection proves its caller (connection.go). Each call then passes the gate
// (call.go), under its RPC's rule (rules.go) and within its caller's share (accounts.go).
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/metrics"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// Options configures a Server. Only Store is needed.
type Options struct {
	// Store stays the caller's to close.
	Store store.Store
	// Site holds the site's rules, or is nil.
	Site *site.Site
	// Retention is how long a job is kept after its end. Zero means a week.
	Retention time.Duration
	// TLS is needed to serve on TCP.
	TLS    *TLS
	Access Access
	// Log is slog's default if nil.
	Log *slog.Logger
}

// Server is the railyard service, with gRPC's health and reflection services beside it.
type Server struct {
	gate   *gate
	store  store.Store
	health *health.Server
}

// drainTime is how long calls in progress get to finish when the server stops.
const drainTime = 10 * time.Second

// New returns a server that is ready to Serve.
func New(options Options) *Server {
	g := &gate{
		access:          options.Access,
		log:             cmp.Or(options.Log, slog.Default()),
		anonymous:       newAccount(accountKey{}),
		connTurns:       newConnTurns(),
		checkingReports: newLane(),
		registering:     semaphore.NewWeighted(maxRegistering),
		unmunging:       semaphore.NewWeighted(maxUnmunging),
		memory:          semaphore.NewWeighted(sharedMemory),
	}
	if g.access.LookupHost == nil {
		g.access.LookupHost = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	g.metrics = metrics.New(func() *registry.Registry { return g.current.Load().service.registry })
	g.Server = grpc.NewServer(transportOptions(g)...)
	s := &Server{gate: g, store: options.Store, health: health.NewServer()}
	s.apply(registry.Registry{Store: options.Store, Retention: options.Retention}, options.Site, options.TLS)

	pb.RegisterRailyardServiceServer(g, g.current.Load().service)
	healthpb.RegisterHealthServer(g, s.health)
	s.setHealth(healthpb.HealthCheckResponse_SERVING)
	reflection.Register(g)
	return s
}

// transportOptions are sized for an agent on every node, whose connection is mostly idle.
func transportOptions(g *gate) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(handshaker{g}),
		grpc.StatsHandler(handshaker{g}),
		grpc.ConnectionTimeout(handshakeTime),
		grpc.InTapHandle(limitCallTime),
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(wire.MaxMessageBytes),
		grpc.MaxHeaderListSize(16 << 10),
		grpc.MaxConcurrentStreams(256),
		// TLS has a buffer of its own, and on the unix socket a read is cheap.
		grpc.ReadBufferSize(0),
		grpc.WriteBufferSize(4 << 10),
		// A window that grows would let a request that waits for its turn take 16 MiB.
		grpc.StaticStreamWindowSize(smallRequest),
		grpc.StaticConnWindowSize(1 << 20),
		// A host that loses power never closes its connection.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 5 * time.Minute}),
	}
}

// Reload puts what read returns in force for the calls to come: the site's rules,
// and for a server that has them, new certificates. If read fails, the old stay.
func (s *Server) Reload(read func() (*site.Site, *TLS, error)) {
	rules, certificates, err := read()
	s.gate.metrics.Reloaded(err == nil)
	if err != nil {
		s.gate.log.Error("reload refused; the old files stay in force", "error", err)
		return
	}
	s.apply(*s.gate.current.Load().service.registry, rules, certificates)
	s.gate.log.Info("reloaded")
}

func (s *Server) apply(f registry.Registry, rules *site.Site, certificates *TLS) {
	f.Site = rules
	next := *cmp.Or(s.gate.current.Load(), &settings{})
	next.service = &service{registry: &f, store: s.store, log: s.gate.log, metrics: s.gate.metrics, checkingReports: s.gate.checkingReports}
	if certificates != nil {
		next.tlsConfig, next.clientCAs = tlsConfig(certificates), certificates.ClientCAs
		if leaf := certificates.Certificate.Leaf; leaf != nil {
			s.gate.metrics.CertificateExpires(leaf.NotAfter)
		}
	}
	s.gate.current.Store(&next)
}

// Metrics returns the page that Prometheus scrapes.
func (s *Server) Metrics() http.Handler { return s.gate.metrics.Handler() }

// Serve answers calls until ctx ends, then lets those in progress finish. It closes the listeners.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	serving, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		serving.Go(func() error {
			if listener.Addr().Network() != "unix" && s.gate.current.Load().tlsConfig == nil {
				listener.Close()
				return fault.Invalid.Errorf("serving at %s needs TLS; give the server a certificate", listener.Addr())
			}
			// It may have been stopped before it began.
			if err := s.gate.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
				return err
			}
			return nil
		})
	}
	s.watchStore(ctx)
	s.health.Shutdown()
	deadline := time.AfterFunc(drainTime, s.gate.Stop)
	defer deadline.Stop()
	s.gate.GracefulStop()
	return serving.Wait()
}
