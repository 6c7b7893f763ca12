package server_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/server"
)

// mortal is a server's listener that can drop everything at once, as a killed process does.
type mortal struct {
	net.Listener
	dead context.Context
	kill func()
}

func (m *mortal) Accept() (net.Conn, error) {
	conn, err := m.Listener.Accept()
	if err == nil {
		context.AfterFunc(m.dead, func() { conn.Close() })
	}
	return conn, err
}

func startMortal(t *testing.T, address string, kept store.Backend) *mortal {
	listener, err := server.Listen(address)
	testenv.Must(t, err)
	dead, die := context.WithCancel(context.Background())
	m := &mortal{Listener: listener, dead: dead, kill: func() {
		listener.Close()
		die()
	}}
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = quietServer(kept, server.Options{}).Serve(dead, m) // It fails with its listener.
	})
	t.Cleanup(func() {
		m.kill()
		serving.Wait()
	})
	return m
}

func TestNoCallFailsWhileServersDieInTurn(t *testing.T) {
	shared, machine := newStore(t), registrytest.Machine(t, registrytest.DualRail)
	addresses := []string{registrytest.SocketAddress(t), registrytest.SocketAddress(t)}
	servers := []*mortal{startMortal(t, addresses[0], shared), startMortal(t, addresses[1], shared)}
	c := dial(t, strings.Join(addresses, ","))

	var rounds atomic.Int64
	var done atomic.Bool
	var workers sync.WaitGroup
	for w := range 6 {
		workers.Go(func() {
			ctx, host := t.Context(), fmt.Sprint("n", w)
			for ; !done.Load(); rounds.Add(1) {
				if err := errors.Join(
					errorOf(c.Register(ctx, host, machine)), c.Drain(ctx, host, "mlx4_0:1", "test"), errorOf(c.Plan(ctx, registrytest.Job(t, host))),
					errorOf(c.Nodes(ctx)), c.Resume(ctx, host, "mlx4_0:1"), c.RemoveNode(ctx, host),
				); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for turn := range 6 {
		// By then every call that met the last death has ended.
		for until := rounds.Load() + 30; rounds.Load() < until; {
			time.Sleep(time.Millisecond)
		}
		if turn > 0 {
			servers[1-turn%2] = startMortal(t, addresses[1-turn%2], shared)
		}
		servers[turn%2].kill()
	}
	done.Store(true)
	workers.Wait()
}

// meddling calls a function after each change to a node.
type meddling struct {
	store.Backend
	after func(ctx context.Context)
}

func (m meddling) Commit(ctx context.Context, writes ...store.Write) (bool, error) {
	if writesAHost(writes) {
		defer m.after(ctx)
	}
	return m.Backend.Commit(ctx, writes...)
}

func TestARemovalWhoseAnswerIsLostSucceeds(t *testing.T) {
	shared, address := newStore(t), registrytest.SocketAddress(t)
	second, _ := startOn(t, shared)
	testenv.Must(t, errorOf(dial(t, second).Register(t.Context(), "n1", registrytest.Machine(t, registrytest.DualRail))))
	var first atomic.Pointer[mortal]
	first.Store(startMortal(t, address, meddling{shared, func(ctx context.Context) {
		first.Load().kill()
		<-ctx.Done()
	}}))
	testenv.Must(t, dial(t, address+","+second).RemoveNode(t.Context(), "n1"))

	// A server that was never reached cannot have done it.
	if err := dial(t, address+","+second).RemoveNode(t.Context(), "n1"); !errors.Is(err, fault.NotFound) {
		t.Errorf("removing it again gave %v", err)
	}
}

func TestASilentServerIsPassedOver(t *testing.T) {
	t.Parallel()
	silent := registrytest.SocketAddress(t)
	listener, err := server.Listen(silent)
	testenv.Must(t, err)
	defer listener.Close()
	live, _ := servertest.Start(t, server.Options{})
	testenv.Must(t, errorOf(dial(t, silent+", "+live).Nodes(t.Context())))
}

// cutOff is a store that is away: it answers nothing.
type cutOff struct{ store.Backend }

func (cutOff) CatchUp(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAServerWithoutItsStoreIsPassedOver(t *testing.T) {
	t.Parallel()
	alone, _ := startOn(t, cutOff{})
	live, _ := servertest.Start(t, server.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	testenv.Must(t, errorOf(dial(t, alone+","+live).Nodes(ctx)))
}

func TestABusyServerIsWaitedFor(t *testing.T) {
	t.Parallel()
	busy, _ := startOn(t, meddling{newStore(t), func(context.Context) { time.Sleep(2500 * time.Millisecond) }})
	c := dial(t, busy+","+registrytest.SocketAddress(t))
	testenv.Must(t, errorOf(c.Register(t.Context(), "n1", registrytest.Machine(t, registrytest.DualRail))))
}

func TestEveryAbsentServerIsNamed(t *testing.T) {
	a, b := registrytest.SocketAddress(t), registrytest.SocketAddress(t)
	_, err := dial(t, a+","+b).Nodes(t.Context())
	if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), a) || !strings.Contains(err.Error(), b) {
		t.Errorf("got %v", err)
	}
	if _, err := client.Dial(a+",", client.DialOptions{}); !errors.Is(err, fault.Invalid) {
		t.Errorf("a list with an empty address gave %v", err)
	}
}
