// Package servertest runs a real server within a test.
package servertest

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/server"
)

// NewStore opens an empty store that ends with the test.
func NewStore(t testing.TB) store.Store {
	t.Helper()
	s, err := store.OpenBolt(t.TempDir(), store.Retention{})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

// Start serves on a new socket until the test ends or stop is called, which waits
// for the server to drain. By default it has an empty store and logs nothing.
func Start(t testing.TB, options server.Options) (address string, stop func()) {
	t.Helper()
	address = registrytest.SocketAddress(t)
	_, stop = serve(t, options, listen(t, address))
	return address, stop
}

// Running is a server that listens on a socket and on loopback.
type Running struct {
	*server.Server
	Socket, TCP string
	Stop        func()
}

// StartTLS is Start for a server of that site that listens on TCP too. Every user can reach its socket.
func StartTLS(t testing.TB, site *certstest.Site, options server.Options) Running {
	t.Helper()
	options.TLS = TLS(t, site)
	socket, tcp := registrytest.SocketAddress(t), listen(t, "127.0.0.1:0")
	local := listen(t, socket)
	testenv.Must(t, os.Chmod(filepath.Dir(local.Addr().String()), 0o755))
	s, stop := serve(t, options, local, tcp)
	return Running{Server: s, Socket: socket, TCP: tcp.Addr().String(), Stop: stop}
}

// TLS reads a site's files.
func TLS(t testing.TB, site *certstest.Site) *server.TLS {
	t.Helper()
	certificate, err := certs.ReadPair(site.Server, "")
	testenv.Must(t, err)
	authorities, err := certs.ReadCAs(site.CA)
	testenv.Must(t, err)
	return &server.TLS{Certificate: certificate, ClientCAs: authorities}
}

func listen(t testing.TB, address string) net.Listener {
	t.Helper()
	listener, err := server.Listen(address)
	testenv.Must(t, err)
	return listener
}

func serve(t testing.TB, options server.Options, listeners ...net.Listener) (s *server.Server, stop func()) {
	t.Helper()
	if options.Store == nil {
		options.Store = NewStore(t)
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	s = server.New(options)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := s.Serve(ctx, listeners...); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(stop)
	return s, stop
}
