// Package server is railyardd without its flags. It serves railyard's gRPC API from a
// store of nodes, plans and leases.
//
// Every connection has one caller: a user, a node or an admin. The kernel names it on the
// unix socket, and a certificate or MUNGE does over TLS. Each call is then judged by its
// RPC's rule, which says what roles may make it, and waits within its caller's quota, so
// that one caller's flood holds up no other. Only then is its request read and served.
//
// Open a Server, Serve it on what Listen returns, and Close it.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/metrics"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/registry/store/boltstore"
	"github.com/railyard-hpc/railyard/internal/registry/store/etcdstore"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// Options configures a Server. Only Data or Etcd is needed.
type Options struct {
	// Data is the store's directory, unless Etcd has a URL.
	Data string
	Etcd Etcd
	// Retention is how long a plan is kept, and a job after its end. Zero means a week.
	Retention time.Duration
	// UserQuota and TotalQuota bound the bytes that are kept of plans, and again of ended jobs. Zero sets no bound.
	UserQuota, TotalQuota int64
	// Site holds the site's rules, or is nil.
	Site *site.Site
	// TLS is needed to serve on TCP.
	TLS    *TLS
	Access Access
	// Log is slog's default if nil.
	Log *slog.Logger
}

// Etcd names a store that several servers share.
type Etcd struct {
	// URL is etcd://HOST:PORT[,HOST:PORT...][/NAME].
	URL string
	// CA, Cert and Key are PEM files. With any of them, etcd is called over TLS.
	CA, Cert, Key string
	// Plaintext allows members on other hosts without TLS.
	Plaintext bool
}

// Server is the railyard service, with gRPC's health and reflection services beside it.
type Server struct {
	grpc    *grpc.Server
	health  *health.Server
	store   *store.Store
	access  Access
	log     *slog.Logger
	metrics *metrics.Metrics
	current atomic.Pointer[settings]

	quotas                   quotas
	requestMemory, unmunging *semaphore.Weighted
	// spokeFor holds, by caller ID, the host that a node under MUNGE was last let speak for. Nothing else names it.
	spokeFor sync.Map
	// logClosed keeps a flood of connections from flooding the log.
	logClosed rate.Sometimes
}

// settings is what a reload replaces.
type settings struct {
	registry  *registry.Registry
	reaches   *registry.ReachCache
	tlsConfig *tls.Config
	clientCAs *x509.CertPool
}

// shutdownTime is how long calls in progress get to finish when the server stops.
const shutdownTime = 10 * time.Second

// Open opens the store, which it makes if need be, and returns a server that is ready to Serve.
func Open(ctx context.Context, options Options) (_ *Server, err error) {
	var backend store.Backend
	if log := cmp.Or(options.Log, slog.Default()); options.Etcd.URL != "" {
		log.Info("waiting for etcd", "store", options.Etcd.URL)
		backend, err = etcdstore.Open(ctx, etcdstore.Config(options.Etcd), log)
	} else {
		backend, err = boltstore.Open(options.Data)
	}
	if err != nil {
		return nil, err
	}
	s := newServer(backend, options)
	s.warnOfUnmatchedRules(ctx)
	return s, nil
}

func newServer(backend store.Backend, options Options) *Server {
	kept := store.New(backend, store.Retention{MaxAge: cmp.Or(options.Retention, registry.DefaultRetention), OwnerBytes: options.UserQuota, TotalBytes: options.TotalQuota})
	s := &Server{
		health:        health.NewServer(),
		store:         kept,
		access:        options.Access,
		log:           cmp.Or(options.Log, slog.Default()),
		requestMemory: semaphore.NewWeighted(allRequestsMemory),
		unmunging:     semaphore.NewWeighted(maxUnmunging),
		logClosed:     rate.Sometimes{Interval: time.Second},
	}
	s.metrics = metrics.New(s.registry)
	s.apply(registry.Registry{Store: kept, Retention: options.Retention}, options.Site, options.TLS)
	s.grpc = grpc.NewServer(
		grpc.Creds(handshaker{insecure.NewCredentials(), s.log}),
		grpc.InTapHandle(limitCallTime),
		grpc.StreamInterceptor(s.intercept),
		grpc.ForceServerCodecV2(rawRequests{encoding.GetCodecV2("proto")}),
		grpc.MaxRecvMsgSize(wire.MaxMessageBytes),
		grpc.MaxHeaderListSize(16<<10),
		grpc.MaxConcurrentStreams(256),
		// Small buffers, as every node's agent keeps a connection that is mostly idle.
		grpc.ReadBufferSize(0),
		grpc.WriteBufferSize(4<<10),
		// A window that grows would let each call that waits within its quota buffer 16 MiB.
		grpc.StaticStreamWindowSize(smallRequest),
		grpc.StaticConnWindowSize(1<<20),
		// A host that loses power never closes its connection.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 5 * time.Minute}),
	)
	services := streamRegistrar{s.grpc}
	pb.RegisterRailyardServiceServer(services, service{Server: s})
	healthpb.RegisterHealthServer(services, s.health)
	reflection.Register(services)
	s.setHealth(healthpb.HealthCheckResponse_SERVING)
	return s
}

func (s *Server) registry() *registry.Registry { return s.current.Load().registry }

// Reload puts what read returns in force for the calls to come: the site's rules,
// and for a server that has them, new certificates. If read fails, the old stay.
func (s *Server) Reload(read func() (*site.Site, *TLS, error)) {
	rules, certificates, err := read()
	s.metrics.Reloaded(err == nil)
	if err != nil {
		s.log.Error("reload refused; the old files stay in force", "error", err)
		return
	}
	s.apply(*s.registry(), rules, certificates)
	s.log.Info("reloaded")
	s.warnOfUnmatchedRules(context.Background())
}

// warnOfUnmatchedRules logs what node list also says. A misspelt exclusion leaves its port in use.
func (s *Server) warnOfUnmatchedRules(ctx context.Context) {
	if s.registry().Site == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if nodes, _ := s.registry().Nodes(ctx, false); len(nodes) > 0 && len(nodes[0].UnmatchedRules) > 0 {
		s.log.Warn("the site file names what no node has", "unmatched", nodes[0].UnmatchedRules)
	}
}

func (s *Server) apply(nodes registry.Registry, rules *site.Site, certificates *TLS) {
	nodes.Site = rules
	next := *cmp.Or(s.current.Load(), &settings{})
	next.registry, next.reaches = &nodes, registry.NewReachCache(&nodes)
	if certificates != nil {
		next.tlsConfig, next.clientCAs = tlsConfig(certificates), certificates.ClientCAs
		if leaf := certificates.Certificate.Leaf; leaf != nil {
			s.metrics.CertificateExpires(leaf.NotAfter)
		}
	}
	s.current.Store(&next)
}

// Metrics returns the page that Prometheus scrapes.
func (s *Server) Metrics() http.Handler { return s.metrics.Handler() }

// Serve answers calls until ctx ends, then lets those in progress finish. It closes the listeners.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	serving, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		serving.Go(func() error {
			if listener.Addr().Network() != "unix" && s.current.Load().tlsConfig == nil {
				listener.Close()
				return fault.Invalid.Errorf("serving at %s needs TLS; give the server a certificate", listener.Addr())
			}
			// The server may have been stopped before this goroutine ran.
			if err := s.grpc.Serve(countingListener{listener, s}); !errors.Is(err, grpc.ErrServerStopped) {
				return err
			}
			return nil
		})
	}
	serving.Go(func() error { s.sweepStore(ctx); return nil })
	s.watchStore(ctx)
	s.health.Shutdown()
	deadline := time.AfterFunc(shutdownTime, s.grpc.Stop)
	defer deadline.Stop()
	s.grpc.GracefulStop()
	return serving.Wait()
}

// Close finishes the writes in progress and closes the store.
func (s *Server) Close() error { return s.store.Close() }
