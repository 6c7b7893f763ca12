package server_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/registry/store/boltstore"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/server"
)

func newStore(t *testing.T) store.Backend {
	s, err := boltstore.Open(t.TempDir())
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

// storeWithHosts has n1, n2 and so on, all like the four-socket example.
func storeWithHosts(t *testing.T, count int) store.Backend {
	backend, like := newStore(t), registrytest.Record("", registrytest.Machine(t, registrytest.DualRail).Node)
	kept := store.New(backend, store.Retention{})
	// They share commits.
	var writers sync.WaitGroup
	for i := range count {
		record := *like
		record.Name = fmt.Sprint("n", i+1)
		writers.Go(func() {
			if _, err := kept.Update(t.Context(), record.Name, func(*registry.Record) (*registry.Record, error) { return &record, nil }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	return backend
}

func quietServer(kept store.Backend, options server.Options) *server.Server {
	options.Log = slog.New(slog.DiscardHandler)
	return server.NewOn(kept, options)
}

// startOn serves that store on a new socket.
func startOn(t *testing.T, kept store.Backend) (address string, stop func()) {
	address = registrytest.SocketAddress(t)
	return address, servertest.Serve(t, quietServer(kept, server.Options{}), servertest.Listen(t, address))
}

// running is a server that listens on a socket that every user can reach, and on loopback.
type running struct {
	*server.Server
	Socket, TCP string
}

func startTLS(t *testing.T, site *certstest.Site, kept store.Backend, access server.Access) running {
	s := quietServer(kept, server.Options{TLS: tlsOf(t, site), Access: access})
	socket, tcp := registrytest.SocketAddress(t), servertest.Listen(t, "127.0.0.1:0")
	local := servertest.Listen(t, socket)
	testenv.Must(t, os.Chmod(filepath.Dir(local.Addr().String()), 0o755))
	servertest.Serve(t, s, local, tcp)
	return running{s, socket, tcp.Addr().String()}
}

func tlsOf(t *testing.T, site *certstest.Site) *server.TLS {
	certificate, err := certs.ReadPair(site.Server, "")
	testenv.Must(t, err)
	authorities, err := certs.ReadCAs(site.CA)
	testenv.Must(t, err)
	return &server.TLS{Certificate: certificate, ClientCAs: authorities}
}

func dial(t *testing.T, address string) client.Client {
	c, err := client.Dial(address, client.DialOptions{})
	testenv.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func errorOf[T any](_ T, err error) error { return err }
