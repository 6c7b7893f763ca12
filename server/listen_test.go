package server_test

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/server"
)

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	address := registrytest.SocketAddress(t)
	path := strings.TrimPrefix(address, "unix://")
	refused := func(says string) {
		t.Helper()
		if _, err := server.Listen(address); err == nil || !strings.Contains(err.Error(), says) {
			t.Fatalf("got %v, want %q", err, says)
		}
	}

	testenv.Must(t, os.WriteFile(path, []byte("precious"), 0o600))
	refused("is not a socket")
	testenv.Must(t, os.Remove(path))

	first, err := server.Listen(address)
	testenv.Must(t, err)
	refused("another server is listening")

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	second, err := server.Listen(address)
	testenv.Must(t, err)
	second.Close()
}

func TestListenRefusesOtherAddresses(t *testing.T) {
	for _, address := range []string{"", "unix://", "railyard.sock", "head", "head:", "head:http", "head:70000", "https://head:7443", "unix://" + strings.Repeat("x", 200)} {
		if _, err := server.Listen(address); !errors.Is(err, fault.Invalid) {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestTCPIsNotServedWithoutTLS(t *testing.T) {
	listener, err := server.Listen("127.0.0.1:0")
	testenv.Must(t, err)
	if err := quietServer(newStore(t), server.Options{}).Serve(t.Context(), listener); !errors.Is(err, fault.Invalid) {
		t.Errorf("got %v", err)
	}
}
