package server

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/wire"
)

const (
	// backgroundReadBytes bounds the calls that one read of a background connection can start.
	backgroundReadBytes = 4 << 10
	// backgroundReadPace is how often a background read goes ahead, however much other work there is.
	backgroundReadPace = 200 * time.Microsecond
)

// connTurns keeps the connections of a cluster that boots from coming before every other call.
type connTurns struct {
	// keys is the lane for key exchanges. Background clients queue before
	// they may queue for it, so any other waits for no more of them than it holds.
	keys, backgroundKeys *semaphore.Weighted
	// yielding holds the background reads that are giving way, and passes lets one that waits go without.
	yielding, passes chan struct{}
}

func newConnTurns() connTurns {
	return connTurns{newLane(), newLane(), make(chan struct{}, laneWidth()), make(chan struct{})}
}

func (t connTurns) awaitKeyExchange(ctx context.Context, background bool) error {
	if background {
		if err := t.backgroundKeys.Acquire(ctx, 1); err != nil {
			return err
		}
		defer t.backgroundKeys.Release(1)
	}
	return t.keys.Acquire(ctx, 1)
}

// giveWay lets the work that is ready go first, by calling yield. Few do so at a time and the
// rest sleep, so Go's run queue stays short however many agents have sent something.
func (t connTurns) giveWay(yield func()) {
	select {
	case <-t.passes:
		return
	case t.yielding <- struct{}{}:
		defer func() { <-t.yielding }()
	}
	began := time.Now()
	yield()
	// While plans fill the CPUs a yield takes tens of milliseconds. With one for each read, nodes would go stale.
	for range time.Since(began) / backgroundReadPace {
		select {
		case t.passes <- struct{}{}:
		default:
			return
		}
	}
}

// queuedConn takes turns. That for its key exchange runs from the client's whole
// hello to the server's first byte, and so never waits for the client.
type queuedConn struct {
	net.Conn
	turns   connTurns
	hasTurn atomic.Bool
	// background is set during the handshake.
	background bool
}

func awaitTurn(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c := hello.Conn.(*queuedConn)
	c.background = slices.Contains(hello.SupportedProtos, wire.BackgroundProtocol)
	err := c.turns.awaitKeyExchange(hello.Context(), c.background)
	c.hasTurn.Store(err == nil)
	return nil, err
}

func (c *queuedConn) endTurn() {
	if c.hasTurn.Swap(false) {
		c.turns.keys.Release(1)
	}
}

func (c *queuedConn) Write(data []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(data)
}

func (c *queuedConn) Read(data []byte) (int, error) {
	if !c.background {
		return c.Conn.Read(data)
	}
	defer c.turns.giveWay(runtime.Gosched)
	return c.Conn.Read(data[:min(len(data), backgroundReadBytes)])
}
