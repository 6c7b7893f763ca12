package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/internal/auth/munge"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	// connectTimeout bounds the wait for a server that accepts a connection and then says nothing.
	connectTimeout = 10 * time.Second
	// maxReconnectDelay bounds how long calls go on failing after a server is back.
	maxReconnectDelay, maxBackgroundReconnectDelay = 2 * time.Second, 15 * time.Second
	// maxAnswerBytes is above a request's limit, as a plan of unlike hosts is larger than its job.
	maxAnswerBytes = 1 << 30
)

// Dial returns a client of the server at unix://PATH or HOST:PORT, or of several
// that share a store, with commas between them. It connects on the first call,
// and again whenever the connection is lost. A call that one server fails to
// answer goes to the next; while all are away, calls soon fail with fault.Unavailable.
func Dial(addresses string, options DialOptions) (Client, error) {
	parsed, err := wire.ParseAddresses(addresses)
	if err != nil {
		return nil, err
	}
	c := &remote{}
	for _, address := range parsed {
		s, err := newServer(address, options)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.servers = append(c.servers, s)
	}
	return c, nil
}

// server connects to one address and words its failures.
type server struct {
	address wire.Address
	conn    *grpc.ClientConn
	// refusal is why the latest attempt to connect failed, which gRPC passes on only as text.
	refusal atomic.Pointer[error]
}

func newServer(address wire.Address, options DialOptions) (_ *server, err error) {
	s := &server{address: address}
	settings, err := s.security(options)
	if err != nil {
		return nil, err
	}
	maxDelay := maxReconnectDelay
	if options.Background {
		maxDelay = maxBackgroundReconnectDelay
	}
	// The dialer bypasses gRPC's target syntax, in which ?, # and % are special, and any proxy in the environment.
	s.conn, err = grpc.NewClient("passthrough:///localhost", append(settings,
		grpc.WithContextDialer(s.dial),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxDelay},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallSendMsgSize(wire.MaxMessageBytes), grpc.MaxCallRecvMsgSize(maxAnswerBytes)),
	)...)
	if err != nil {
		return nil, fault.Invalid.Errorf("cannot call %s: %w", address, err)
	}
	return s, nil
}

func (s *server) security(options DialOptions) ([]grpc.DialOption, error) {
	if !s.address.IsTCP() {
		return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, nil
	}
	if strings.HasPrefix(s.address.Target, ":") {
		return nil, fault.Invalid.Errorf("%q names no host; write HOST:PORT", s.address)
	}
	options = options.withDefaults()
	config, err := options.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("calling %s needs TLS: %w", s.address, err)
	}
	settings := []grpc.DialOption{grpc.WithTransportCredentials(handshaker{credentials.NewTLS(config), options, s})}
	if options.Cert == "" {
		settings = append(settings, grpc.WithPerRPCCredentials(mungeProof{munge.Daemon{Socket: options.MungeSocket}}))
	}
	return settings, nil
}

func (s *server) dial(ctx context.Context, _ string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, s.address.Network, s.address.Target)
	switch refusal, refused := errors.AsType[*net.OpError](err); {
	case !refused:
		s.refusal.Store(nil)
	case errors.Is(refusal, fs.ErrPermission):
		s.noteRefusal(fault.Denied.Errorf("this user may not open %s; ask the admin for access to it", s.address))
	default:
		s.noteRefusal(fault.Unavailable.Errorf("no server answers at %s (%v); start railyardd there, or check the address", s.address, refusal.Err))
	}
	return conn, err
}

func (s *server) noteRefusal(err error) { s.refusal.Store(&err) }

// failure turns a call's error into the one that the in-process client would give, or says what became of the server.
func (s *server) failure(err error) error {
	answer := status.Convert(err)
	if err := wire.DecodeError(answer); err != nil {
		return err
	}
	switch answer.Code() {
	case codes.Canceled:
		return context.Canceled
	case codes.DeadlineExceeded:
		return fault.Unavailable.Errorf("the server at %s did not answer in time (%w); check on railyardd and the network to it", s.address, context.DeadlineExceeded)
	case codes.Unavailable:
		if refusal := s.refusal.Load(); refusal != nil {
			return *refusal
		}
		return fault.Unavailable.Errorf("the server at %s hung up or does not answer; check that it is a running railyardd, and try again", s.address)
	case codes.ResourceExhausted:
		return fault.TooLarge.Errorf("the call is past the limit of %d MiB in a request, or the server's own (%s); send less at once", wire.MaxMessageBytes>>20, answer.Message())
	case codes.Unauthenticated, codes.PermissionDenied:
		return fault.Denied.Errorf("the server at %s refused the call: %s", s.address, answer.Message())
	case codes.Unimplemented:
		return fault.Unavailable.Errorf("the server at %s lacks this call (%s); check the address, or upgrade railyardd", s.address, answer.Message())
	default:
		// protobuf exports no value for this error.
		if strings.Contains(answer.Message(), "invalid UTF-8") {
			return fault.Invalid.Errorf("a name or other text in the request is not UTF-8; retype it")
		}
		return fmt.Errorf("%s: %s", s.address, answer.Message())
	}
}
