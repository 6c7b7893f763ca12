// Package certstest makes certificates for tests.
package certstest

import (
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs/issue"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// Site is an authority that has signed a server's certificate for 127.0.0.1.
type Site struct {
	// CA and Server are paths.
	CA, Server string
	authority  *issue.Authority
}

// New returns a site that no other trusts.
func New(t testing.TB) *Site {
	t.Helper()
	authority, err := issue.Open(t.TempDir())
	testenv.Must(t, err)
	t.Cleanup(func() { authority.Close() })
	server, err := authority.Server([]string{"127.0.0.1"}, time.Hour)
	testenv.Must(t, err)
	return &Site{CA: authority.Path, Server: server.Path, authority: authority}
}

// Client returns the path of a holder's certificate.
func (s *Site) Client(t testing.TB, holder caller.Caller) string {
	t.Helper()
	return s.ClientFor(t, holder, time.Hour)
}

// ClientFor is Client with the certificate's life given.
func (s *Site) ClientFor(t testing.TB, holder caller.Caller, life time.Duration) string {
	t.Helper()
	file, err := s.authority.Client(holder, life)
	testenv.Must(t, err)
	return file.Path
}
