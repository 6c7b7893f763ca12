package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
)

const (
	handshakeTime = 30 * time.Second
	// provingTime is how long a connection may stay open without a known caller.
	provingTime = 30 * time.Second
)

// handshaker opens each connection in the way of its socket, and closes its account at the end.
type handshaker struct{ *gate }

func (h handshaker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := &connection{CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}, raw: raw}
	conn, err := h.open(c)
	if err != nil {
		h.log.Debug("handshake failed", "from", raw.RemoteAddr(), "error", err)
		return nil, nil, err
	}
	// gRPC does not tell of a connection that ends before its first frame, so the timer also stops counting it.
	c.hangUp = time.AfterFunc(provingTime, func() {
		raw.Close()
		c.leaveStrangers()
	})
	return conn, c, nil
}

func (h handshaker) open(c *connection) (_ net.Conn, err error) {
	if local, isLocal := c.raw.(*net.UnixConn); isLocal {
		if c.uid, err = peerUID(local); err != nil {
			return nil, err
		}
		if h.access.isLocalAdmin(c.uid) {
			c.leaveStrangers = func() {}
			return local, nil
		}
		return local, h.joinStrangers(c, origin{uid: c.uid}, "uid", c.uid)
	}
	if err := h.joinStrangers(c, origin{address: c.address()}, "from", c.address()); err != nil {
		return nil, err
	}
	queued := &queuedConn{Conn: c.raw, turns: h.connTurns}
	defer queued.endTurn()
	c.tls = tls.Server(queued, h.current.Load().tlsConfig)
	if err = c.tls.Handshake(); err != nil {
		c.leaveStrangers()
	}
	return c.tls, err
}

func (h handshaker) joinStrangers(c *connection, from origin, logged ...any) error {
	var room int
	switch c.leaveStrangers, room = h.strangers.admit(from); {
	case c.leaveStrangers == nil:
		return errors.New("too many connections that have proved no caller")
	case room == 0:
		h.log.Warn("at the limit of connections that have proved no caller; more are closed", append(logged, "limit", maxUnproven)...)
	}
	return nil
}

// tlsConfig takes any client certificate, and leaves judging it to the first
// call, which can answer with a reason where a handshake can only break off.
func tlsConfig(settings *TLS) *tls.Config {
	return &tls.Config{
		Certificates:           []tls.Certificate{*settings.Certificate},
		GetConfigForClient:     awaitTurn,
		ClientAuth:             tls.RequestClientCert,
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"h2"},
		SessionTicketsDisabled: true,
	}
}

func (handshaker) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.ErrUnsupported
}

func (handshaker) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "railyard"}
}

func (h handshaker) Clone() credentials.TransportCredentials { return h }
func (handshaker) OverrideServerName(string) error           { return nil }

// HandleConn is gRPC's only word that a connection has ended. The other three methods complete stats.Handler.
func (h handshaker) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		connectionOf(ctx).end(&h.accounts)
	}
}

func (handshaker) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (handshaker) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (handshaker) HandleRPC(context.Context, stats.RPCStats)                         {}

func connectionOf(ctx context.Context) *connection {
	p, _ := peer.FromContext(ctx)
	return p.AuthInfo.(*connection)
}
