// Package servertest runs a real server within a test.
package servertest

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/server"
)

// Start serves an empty store on a new socket, without a log, until the test ends or stop is called.
func Start(t testing.TB, options server.Options) (address string, stop func()) {
	t.Helper()
	options.Data, options.Log = t.TempDir(), slog.New(slog.DiscardHandler)
	s, err := server.Open(t.Context(), options)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	address = registrytest.SocketAddress(t)
	return address, Serve(t, s, Listen(t, address))
}

// Listen is server.Listen, which must succeed.
func Listen(t testing.TB, address string) net.Listener {
	t.Helper()
	listener, err := server.Listen(address)
	testenv.Must(t, err)
	return listener
}

// Serve serves until the test ends or stop is called, which waits for the calls in progress.
func Serve(t testing.TB, s *server.Server, listeners ...net.Listener) (stop func()) {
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
	return stop
}
