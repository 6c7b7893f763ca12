package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
	"github.com/railyard-hpc/railyard/server"
)

// moreThanALane is more callers than can have a turn at once.
func moreThanALane() int { return min(runtime.GOMAXPROCS(0)+1, 100) }

// gathering writes nothing until all the expected writes have come.
type gathering struct {
	memory
	expected sync.WaitGroup
}

func (g *gathering) Update(ctx context.Context, name string, change registry.Change) (*registry.Record, error) {
	g.expected.Done()
	g.expected.Wait()
	return g.memory.Update(ctx, name, change)
}

func TestReportsThatAreRefusedOrWaitForTheStoreHoldNoTurn(t *testing.T) {
	hosts, machine := &gathering{}, registrytest.Machine(t, registrytest.DualRail)
	hosts.expected.Add(moreThanALane())
	address, _ := servertest.Start(t, server.Options{Store: hosts})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var agents errgroup.Group
	for i := range moreThanALane() {
		agent, err := client.Dial(address, client.DialOptions{})
		testenv.Must(t, err)
		t.Cleanup(func() { agent.Close() })
		if agent.Report(ctx, "empty", nil, time.Second) == nil {
			t.Fatal("a machine without a topology was taken")
		}
		agents.Go(func() error { return agent.Report(ctx, fmt.Sprint("n", i), machine, time.Second) })
	}
	testenv.Must(t, agents.Wait())
}

// stalling sends only so many bytes, and drops the rest.
type stalling struct {
	net.Conn
	left    int
	stalled func()
}

func (c *stalling) Write(data []byte) (int, error) {
	sent, err := c.Conn.Write(data[:min(c.left, len(data))])
	if c.left -= sent; sent < len(data) {
		c.stalled()
	}
	return len(data), err
}

func TestClientsThatStallInTheirHandshakesHoldNoTurn(t *testing.T) {
	site := certstest.New(t)
	s := servertest.StartTLS(t, site, server.Options{})
	config := &tls.Config{RootCAs: servertest.TLS(t, site).ClientCAs, ServerName: "127.0.0.1", NextProtos: []string{"h2"}}
	// It is short of the time after which the server would end the stalled handshakes.
	deadline := time.Now().Add(25 * time.Second)
	shake := func(bytes int) (sent int, err error) {
		raw, err := net.Dial("tcp", s.TCP)
		testenv.Must(t, err)
		t.Cleanup(func() { raw.Close() })
		testenv.Must(t, raw.SetDeadline(deadline))
		conn := &stalling{Conn: raw, left: bytes, stalled: func() { _ = raw.SetReadDeadline(time.Now()) }}
		err = tls.Client(conn, config).Handshake()
		return bytes - conn.left, err
	}
	whole, err := shake(1 << 20)
	testenv.Must(t, err)
	for range moreThanALane() {
		_, _ = shake(100) // It stops within its hello.
		_, err = shake(whole - 1)
		testenv.Must(t, err)
	}
	_, err = shake(whole)
	testenv.Must(t, err)
}

// Like hosts share one checked topology, and must share nothing else.
func TestLikeAgentsOverTLSKeepWhatIsTheirOwn(t *testing.T) {
	site := certstest.New(t)
	s := servertest.StartTLS(t, site, server.Options{})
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
	// The export takes many reads.
	_, err := admin.RegisterXML(ctx, "gpu", registrytest.XML(t, registrytest.EightRail))
	testenv.Must(t, err)
	testenv.Must(t, admin.Report(ctx, "drained", machineOf(0), time.Minute))
	testenv.Must(t, admin.Drain(ctx, "drained", "mlx4_0", "cable"))

	var agents errgroup.Group
	for i := range moreThanALane() {
		name, machine := fmt.Sprint("n", i), machineOf(i)
		agent := dial(caller.Node, name)
		agents.Go(func() error { return agent.Report(ctx, name, machine, time.Minute) })
	}
	testenv.Must(t, agents.Wait())
	for i := range moreThanALane() {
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
