package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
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

// counting counts a store's writes of nodes.
type counting struct {
	store.Store
	writes atomic.Int32
}

func (c *counting) Update(ctx context.Context, name string, change registry.Change) (*registry.Record, error) {
	c.writes.Add(1)
	return c.Store.Update(ctx, name, change)
}

func TestOnlyAChangedMachineIsWritten(t *testing.T) {
	kept := &counting{Store: servertest.NewStore(t)}
	address, _ := servertest.Start(t, server.Options{Store: kept})
	c, machine := dial(t, address), registrytest.Machine(t, registrytest.DualRail)
	for i, change := range []func(){
		func() {},
		func() { machine.Node.Cards[0].Ports[0].State = topology.Down },
		func() { machine.Addresses[0].LID++ },
		func() {
			testenv.Must(t, errorOf(c.RegisterXML(t.Context(), "n1", registrytest.XML(t, registrytest.EightRail))))
		},
		func() { testenv.Must(t, c.RemoveNode(t.Context(), "n1")) },
	} {
		change()
		kept.writes.Store(0)
		var latest time.Time
		for range 3 {
			latest = time.Now()
			testenv.Must(t, c.Report(t.Context(), "n1", machine, time.Minute))
		}
		node, err := c.Node(t.Context(), "n1")
		testenv.Must(t, err)
		if diff := registrytest.Diff(machine.Node, node.Topology); diff != "" || kept.writes.Load() != 1 || node.ObservedAt.Before(latest) {
			t.Errorf("change %d took %d writes, and left a node of %v:\n%s", i, kept.writes.Load(), node.ObservedAt, diff)
		}
	}
}
