package server_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
	"github.com/railyard-hpc/railyard/server"
)

// Like hosts share one topology, and must share nothing else.
func TestLikeAgentsOverTLSKeepWhatIsTheirOwn(t *testing.T) {
	site := certstest.New(t)
	s := startTLS(t, site, newStore(t), server.Access{})
	dial := func(role caller.Role, name string) client.Client {
		c, err := client.Dial(s.TCP, client.DialOptions{CA: site.CA, Cert: site.Client(t, caller.Caller{Role: role, Name: name}), Background: true})
		testenv.Must(t, err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	machineOf := func(i int) *topology.Machine {
		machine := registrytest.Machine(t, registrytest.DualRail)
		machine.Addresses[0].LID = uint32(100 + i)
		return machine
	}
	ctx, admin := t.Context(), dial(caller.Admin, "boss")
	testenv.Must(t, admin.Report(ctx, "drained", machineOf(0), time.Minute))
	testenv.Must(t, admin.Drain(ctx, "drained", "mlx4_0", "cable"))

	var agents errgroup.Group
	for i := range 5 {
		name, machine := fmt.Sprint("n", i), machineOf(i)
		agent := dial(caller.Node, name)
		agents.Go(func() error { return agent.Report(ctx, name, machine, time.Minute) })
	}
	testenv.Must(t, agents.Wait())
	for i := range 5 {
		node, err := admin.Node(ctx, fmt.Sprint("n", i))
		testenv.Must(t, err)
		want := machineOf(i)
		if diff := registrytest.Diff(want.Node, node.Topology); diff != "" || !slices.Equal(node.Addresses, want.Addresses) {
			t.Errorf("%s has the addresses %v\n%s", node.Name, node.Addresses, diff)
		}
	}

	stray := machineOf(0)
	stray.Addresses[0].Port = "mlx9_9:1"
	if err := admin.Report(ctx, "stray", stray, time.Minute); !errors.Is(err, fault.BadInput) {
		t.Errorf("a known topology with an address of no port gave %v", err)
	}
	if err := admin.Report(ctx, "no name", machineOf(0), time.Minute); !errors.Is(err, fault.Invalid) {
		t.Errorf("a known topology under a bad name gave %v", err)
	}
}

// counting counts a store's commits that write a host.
type counting struct {
	store.Backend
	writes atomic.Int32
}

func (c *counting) Commit(ctx context.Context, writes ...store.Write) (bool, error) {
	if writesAHost(writes) {
		c.writes.Add(1)
	}
	return c.Backend.Commit(ctx, writes...)
}

func writesAHost(writes []store.Write) bool {
	return slices.ContainsFunc(writes[0].Entries, func(e store.Entry) bool { return e.Section == store.Hosts })
}

func TestOnlyAChangedMachineIsWritten(t *testing.T) {
	kept := &counting{Backend: newStore(t)}
	address, _ := startOn(t, kept)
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
