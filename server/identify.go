package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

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
	// refusalTime lets a refusal reach the client before its connection is closed.
	refusalTime = time.Second
)

// proof is who a connection's caller is.
type proof struct {
	caller.Caller
	// byAddress marks a node that is known by where it calls from, and not by name.
	byAddress bool
	// A certificate is checked again after a reload, and when it expires. Other proofs have neither field.
	checkedWith *settings
	expires     time.Time
}

func (p *proof) holds(current *settings) bool {
	return p.Role != "" && (p.checkedWith == nil || p.checkedWith == current && time.Now().Before(p.expires))
}

// identify returns the connection's caller and quota. A proof is checked on the first call
// only, so a client whose proof fails must connect again. One who offers none has no role.
func (s *Server) identify(ctx context.Context, c *connection) (proof, *quota, error) {
	c.proving.Lock()
	defer c.proving.Unlock()
	if current := s.current.Load(); c.refusal == nil && !c.proof.holds(current) {
		if c.proof, c.refusal = s.prove(ctx, c, current); c.refusal == nil && c.proof.Role != "" {
			c.refusal = c.chargeTo(c.proof.Caller)
		}
		if c.refusal != nil {
			c.hangUp.Reset(refusalTime)
			s.log.Warn("connection refused", "from", c.from(), "error", c.refusal)
		}
	}
	return c.proof, c.quota, c.refusal
}

func (s *Server) prove(ctx context.Context, c *connection, current *settings) (proof, error) {
	if c.tls == nil {
		return proof{Caller: s.access.local(c.uid)}, nil
	}
	state := c.tls.ConnectionState()
	if len(state.PeerCertificates) > 0 {
		holder, expires, err := certs.Holder(state.PeerCertificates, current.clientCAs)
		return proof{Caller: holder, checkedWith: current, expires: expires}, err
	}
	credential := metadata.ValueFromIncomingContext(ctx, munge.Header)
	if len(credential) == 0 {
		return proof{}, nil
	}
	if s.access.NoMunge {
		return proof{}, fault.Denied.Errorf("this server takes no MUNGE credentials; ask the admin for a client certificate, and name it with --cert")
	}
	// A credential can be decoded only once, so a call that is cancelled must not spoil it for the next.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unmungeTime)
	defer cancel()
	if s.unmunging.Acquire(ctx, 1) != nil {
		return proof{}, fault.Unavailable.Errorf("the server is behind with checking MUNGE credentials; try again")
	}
	defer s.unmunging.Release(1)
	uid, err := munge.Daemon{Socket: s.access.MungeSocket}.Check(ctx, state, credential[0])
	if err != nil {
		return proof{}, err
	}
	return proof{Caller: s.access.remote(uid, c.address), byAddress: true}, nil
}

// isOneHost goes by the records that two names lead to: n1 may lead to n1.b.org, which n1.a.org is not.
func (s *Server) isOneHost(a, b string) bool {
	records := s.store.LastKnown([]string{a, b})
	return records[0] == records[1] && (records[0] != nil || topology.SameHost(a, b))
}

// checkHost refuses a node that speaks for another.
func (s *Server) checkHost(ctx context.Context, c *connection, node proof, host string) error {
	if record := s.store.LastKnown([]string{host})[0]; record != nil {
		host = record.Name
	}
	if !node.byAddress {
		if !s.isOneHost(host, node.Name) {
			return fault.Denied.Errorf("node %s may not speak for %.64q; give its own name, or use that node's certificate", node.Name, host)
		}
		return nil
	}
	if last := c.checkedHost.Load(); last != nil && *last == host {
		return nil
	}
	if err := topology.ValidateHostName(host); err != nil {
		return err
	}
	addresses, err := s.access.lookUp(ctx, host)
	if failed, _ := errors.AsType[*net.DNSError](err); err != nil && (failed == nil || !failed.IsNotFound) {
		return fault.Unavailable.Errorf("the server cannot look up %s (%w); mend its resolver, or give the node a certificate", host, err)
	}
	from := c.address
	if !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return sameHost(a.Unmap(), from) }) {
		return fault.Denied.Errorf("the call comes from %s, which the server does not know as an address of %s; add it to the server's /etc/hosts or DNS, or give the node a certificate", from, host)
	}
	c.checkedHost.Store(&host)
	s.spokeFor.Store(node.ID(), host)
	return nil
}

// sameHost allows for Debian, which gives a host's own name 127.0.1.1 while its calls to itself come from 127.0.0.1.
func sameHost(named, from netip.Addr) bool {
	return named == from || named == netip.AddrFrom4([4]byte{127, 0, 1, 1}) && from.IsLoopback()
}
