package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/server"
)

// The calls have no deadline, so a client that waited for the server would never return.
func TestAnAbsentServerIsNamed(t *testing.T) {
	address := registrytest.SocketAddress(t) + "?#%"
	c := dial(t, address)
	for _, err := range []error{errorOf(c.Nodes(t.Context())), errorOf(c.Plan(t.Context(), registrytest.Job(t, "n1")))} {
		if !errors.Is(err, fault.Unavailable) || !strings.HasPrefix(err.Error(), "no server answers at "+address+" (connect: no such file") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMuteServerTimesOut(t *testing.T) {
	address := registrytest.SocketAddress(t)
	listener, err := net.Listen("unix", strings.TrimPrefix(address, "unix://"))
	testenv.Must(t, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = dial(t, address).Node(ctx, "n1")
	if !errors.Is(err, fault.Unavailable) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), address) {
		t.Errorf("got %v", err)
	}
}

func TestLargeExports(t *testing.T) {
	address, _ := servertest.Start(t, server.Options{})
	c := dial(t, address)
	padded := append(registrytest.XML(t, registrytest.DualRail), strings.Repeat("\n", 5<<20)...)
	if _, err := c.RegisterXML(t.Context(), "n1", padded); err != nil {
		t.Errorf("an export above gRPC's default size gave %v", err)
	}
	if _, err := c.RegisterXML(t.Context(), "n1", make([]byte, wire.MaxMessageBytes)); !errors.Is(err, fault.TooLarge) {
		t.Errorf("an export past the limit gave %v", err)
	}
}
