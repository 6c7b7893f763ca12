package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// provingTime is how long a connection may stay open without a known caller.
const provingTime = 30 * time.Second

// connection is one client's, and has one caller for life. It counts against the quota
// of its origin (an address, or a UID on the socket) until that caller is known.
type connection struct {
	net.Conn
	// Over TCP a connection has tls and address, and on the unix socket uid.
	tls     *tls.Conn
	address netip.Addr
	uid     uint32
	hangUp  *time.Timer
	// checkedHost is the node whose name was last found to have that address.
	checkedHost atomic.Pointer[string]

	proving sync.Mutex
	proof   proof
	refusal error

	quotas *quotas
	// charging is apart from proving so that Close does not wait for MUNGE. Changing quota takes both.
	charging sync.Mutex
	quota    *quota
	closed   bool
}

// countingListener closes the connections of an origin that has too many.
type countingListener struct {
	net.Listener
	server *Server
}

func (l countingListener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c, err := l.server.newConnection(raw)
		if err == nil {
			return c, nil
		}
		l.server.logClosed.Do(func() { l.server.log.Warn("connection closed", "error", err) })
		raw.Close()
	}
}

func (s *Server) newConnection(raw net.Conn) (c *connection, err error) {
	c = &connection{Conn: raw, quotas: &s.quotas}
	var origin quotaOwner
	if local, isLocal := raw.(*net.UnixConn); isLocal {
		if c.uid, err = peerUID(local); err != nil {
			return nil, err
		}
		origin = quotaOwner{id: fmt.Sprint("the socket's user ", c.uid), admin: s.access.isLocalAdmin(c.uid)}
	} else {
		remote, _ := raw.RemoteAddr().(*net.TCPAddr)
		c.address = remote.AddrPort().Addr().Unmap().WithZone("")
		c.tls = tls.Server(c, s.current.Load().tlsConfig)
		origin = quotaOwner{id: c.address.String()}
	}
	if c.quota = s.quotas.connect(origin); c.quota == nil {
		return nil, fmt.Errorf("%s is past the limit of %d connections that have proved no caller", origin.id, maxConnections)
	}
	// The read that then fails makes gRPC call Close.
	c.hangUp = time.AfterFunc(provingTime, func() { raw.Close() })
	return c, nil
}

// chargeTo moves the connection to its caller's quota, and lets it stay open.
func (c *connection) chargeTo(who caller.Caller) error {
	c.charging.Lock()
	defer c.charging.Unlock()
	owner := quotaOwner{id: who.ID(), admin: who.Role == caller.Admin}
	if c.closed || c.quota.owner == owner {
		return nil
	}
	next := c.quotas.connect(owner)
	if next == nil {
		return fault.TooLarge.Errorf("%s is past the limit of %d connections; close some, and try again", who.Name, maxConnections)
	}
	c.quotas.disconnect(c.quota)
	c.quota = next
	c.hangUp.Stop()
	return nil
}

func (c *connection) Close() error {
	c.charging.Lock()
	defer c.charging.Unlock()
	if !c.closed {
		c.closed = true
		c.hangUp.Stop()
		c.quotas.disconnect(c.quota)
	}
	return c.Conn.Close()
}

// from says where the connection comes from, for the log.
func (c *connection) from() string {
	if c.tls == nil {
		return "socket"
	}
	return c.address.String()
}

// AuthType implements credentials.AuthInfo, which is how gRPC hands the connection to its calls.
func (*connection) AuthType() string { return "railyard" }

func connectionOf(ctx context.Context) *connection {
	p, _ := peer.FromContext(ctx)
	return p.AuthInfo.(*connection)
}

// handshaker uses TLS on TCP, and nothing on the unix socket.
type handshaker struct {
	credentials.TransportCredentials
	log *slog.Logger
}

func (h handshaker) ServerHandshake(accepted net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := accepted.(*connection)
	if c.tls == nil {
		return c, c, nil
	}
	if err := c.tls.Handshake(); err != nil {
		h.log.Debug("handshake failed", "from", c.from(), "error", err)
		return nil, nil, err
	}
	return c.tls, c, nil
}

// tlsConfig takes any client certificate, and leaves judging it to the first
// call, which can answer with a reason where a handshake can only break off.
func tlsConfig(settings *TLS) *tls.Config {
	return &tls.Config{
		Certificates:           []tls.Certificate{*settings.Certificate},
		ClientAuth:             tls.RequestClientCert,
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"h2"},
		SessionTicketsDisabled: true,
	}
}
