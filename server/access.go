package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// TLS is what a server needs to listen on TCP.
type TLS struct {
	Certificate *tls.Certificate
	// ClientCAs vouch for client certificates. If it is nil, none is taken.
	ClientCAs *x509.CertPool
}

// Access gives roles to the accounts that the unix socket and MUNGE vouch for.
// A certificate names its own role.
type Access struct {
	// Admins holds UIDs. On the unix socket, root and the server's own user are admins too.
	Admins []uint32
	// Agents holds the UIDs that speak for the node that they call from. Under MUNGE, root does too.
	Agents []uint32
	// MungeSocket is empty for MUNGE's own default.
	MungeSocket string
	// NoMunge leaves certificates as the only proof over TCP.
	NoMunge bool
	// LookupHost finds a node's addresses. If it is nil, the system's resolver does.
	LookupHost func(ctx context.Context, host string) ([]netip.Addr, error)
}

func (a *Access) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if a.LookupHost != nil {
		return a.LookupHost(ctx, host)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (a *Access) isLocalAdmin(uid uint32) bool {
	return uid == 0 || int(uid) == os.Geteuid() || slices.Contains(a.Admins, uid)
}

// local returns the caller on the unix socket with that UID.
func (a *Access) local(uid uint32) caller.Caller {
	switch {
	case a.isLocalAdmin(uid):
		return withUID(caller.Admin, uid)
	case slices.Contains(a.Agents, uid):
		host, _ := os.Hostname()
		return caller.Caller{Role: caller.Node, Name: topology.WithoutDomain(host)}
	}
	return withUID(caller.User, uid)
}

// remote returns the caller that MUNGE vouches for. Root is no admin unless it is
// listed: every node has a root, and MUNGE cannot tell them apart.
func (a *Access) remote(uid uint32, from netip.Addr) caller.Caller {
	switch {
	case slices.Contains(a.Admins, uid):
		return withUID(caller.Admin, uid)
	case uid == 0 || slices.Contains(a.Agents, uid):
		return caller.Caller{Role: caller.Node, Name: from.String()}
	}
	return withUID(caller.User, uid)
}

func withUID(role caller.Role, uid uint32) caller.Caller {
	number := strconv.FormatUint(uint64(uid), 10)
	who := caller.Caller{Role: role, Name: "uid " + number, UID: &uid}
	if known, err := user.LookupId(number); err == nil {
		who.Name = strings.ToValidUTF8(known.Username, "?")
	}
	return who
}
