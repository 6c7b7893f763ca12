package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/auth/munge"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// maxUnmunging is how many unmunge processes run at once.
	maxUnmunging = 16
	unmungeTime  = 10 * time.Second
	// farewellTime lets a refusal reach the client before its connection is closed.
	farewellTime = time.Second
)

// connection is one client's, and has one caller for life. So a proof is checked
// once, and a client whose proof fails must connect again with a new one.
type connection struct {
	credentials.CommonAuthInfo
	raw net.Conn
	// tls is nil on the unix socket, where uid is set.
	tls    *tls.Conn
	uid    uint32
	hangUp *time.Timer
	// leaveStrangers ends its count among those that have proved no caller.
	leaveStrangers func()
	// host is the node whose name was last found to have the connection's address.
	host atomic.Pointer[string]

	mu      sync.Mutex
	proof   proof
	refusal error
	account *account
	// unread is the connection's part of its account's.
	unread int
	ended  bool
}

// proof is who a connection's caller is. A certificate's holds only until it expires or the authorities change.
type proof struct {
	caller.Caller
	// byAddress marks a node that is known by where it calls from.
	byAddress bool
	under     *settings
	expires   time.Time
}

func (p *proof) holds(current *settings) bool {
	return p.Role != "" && (p.under == nil || p.under == current && time.Now().Before(p.expires))
}

func (*connection) AuthType() string { return "railyard" }

// from says where the connection comes from, for the log.
func (c *connection) from() string {
	if c.tls == nil {
		return "socket"
	}
	return c.address().String()
}

func (c *connection) address() netip.Addr {
	address, _ := c.raw.RemoteAddr().(*net.TCPAddr)
	return address.AddrPort().Addr().Unmap().WithZone("")
}

// identify returns the connection's caller and account. Callers who offer no proof share one account.
func (g *gate) identify(ctx context.Context, c *connection) (proof, *account, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return proof{}, nil, context.Canceled
	}
	if current := g.current.Load(); c.refusal == nil && !c.proof.holds(current) {
		c.proof, c.refusal = g.prove(ctx, c, current)
		if c.refusal == nil && c.proof.Role == "" {
			return proof{}, g.anonymous, nil
		}
		if c.refusal == nil && c.account == nil {
			c.account, c.refusal = g.accounts.open(c.proof.Caller)
		}
		if c.refusal == nil {
			c.hangUp.Stop()
			c.leaveStrangers()
		} else {
			c.hangUp.Reset(farewellTime)
			g.log.Warn("connection refused", "from", c.from(), "error", c.refusal)
		}
	}
	return c.proof, c.account, c.refusal
}

func (g *gate) prove(ctx context.Context, c *connection, current *settings) (proof, error) {
	if c.tls == nil {
		return proof{Caller: g.access.local(c.uid)}, nil
	}
	state := c.tls.ConnectionState()
	if len(state.PeerCertificates) > 0 {
		holder, expires, err := certs.Holder(state.PeerCertificates, current.clientCAs)
		return proof{Caller: holder, under: current, expires: expires}, err
	}
	credential := metadata.ValueFromIncomingContext(ctx, munge.Header)
	if len(credential) == 0 {
		return proof{}, nil
	}
	if g.access.NoMunge {
		return proof{}, fault.Denied.Errorf("this server takes no MUNGE credentials; ask the admin for a client certificate, and name it with --cert")
	}
	// A credential can be decoded only once, so a call that is cancelled must not spoil it for the next.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unmungeTime)
	defer cancel()
	if g.unmunging.Acquire(ctx, 1) != nil {
		return proof{}, fault.Unavailable.Errorf("the server is behind with checking MUNGE credentials; try again")
	}
	defer g.unmunging.Release(1)
	uid, err := munge.Daemon{Socket: g.access.MungeSocket}.Check(ctx, state, credential[0])
	if err != nil {
		return proof{}, err
	}
	return proof{Caller: g.access.remote(uid, c.address()), byAddress: true}, nil
}

// checkHost refuses a node that speaks for another.
func (g *gate) checkHost(ctx context.Context, c *connection, node proof, host string) error {
	if !node.byAddress {
		if host != node.Name {
			return fault.Denied.Errorf("node %s may not speak for %.64q; give its own name, or use that node's certificate", node.Name, host)
		}
		return nil
	}
	if last := c.host.Load(); last != nil && *last == host {
		return nil
	}
	if err := topology.ValidateHostName(host); err != nil {
		return err
	}
	addresses, err := g.access.LookupHost(ctx, host)
	if failed, _ := errors.AsType[*net.DNSError](err); err != nil && (failed == nil || !failed.IsNotFound) {
		return fault.Unavailable.Errorf("the server cannot look up %s (%w); mend its resolver, or give the node a certificate", host, err)
	}
	from := c.address()
	if !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return sameHost(a.Unmap(), from) }) {
		return fault.Denied.Errorf("the call comes from %s, which the server does not know as an address of %s; add it to the server's /etc/hosts or DNS, or give the node a certificate", from, host)
	}
	c.host.Store(&host)
	return nil
}

// sameHost allows for Debian, which gives a host's own name 127.0.1.1 while its calls to itself come from 127.0.0.1.
func sameHost(named, from netip.Addr) bool {
	return named == from || named == netip.AddrFrom4([4]byte{127, 0, 1, 1}) && from.IsLoopback()
}

func (c *connection) end(all *accounts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	c.hangUp.Stop()
	c.leaveStrangers()
	if c.account != nil {
		c.account.unread.Add(int64(-c.unread))
		all.close(c.account)
	}
}
