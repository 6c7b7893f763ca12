package server

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/wire"
)

// backgroundReadBytes bounds the calls that one read of a background connection can start.
const backgroundReadBytes = 4 << 10

// connTurns keeps the connections of a cluster that boots from coming before every other call.
type connTurns struct {
	// keys is the lane for key exchanges. Background clients queue before
	// they may queue for it, so any other waits for no more of them than it holds.
	keys, backgroundKeys *semaphore.Weighted
	backgroundReads      *semaphore.Weighted
}

func newConnTurns() connTurns { return connTurns{newLane(), newLane(), newLane()} }

func (t connTurns) awaitKeyExchange(ctx context.Context, background bool) error {
	if background {
		if err := t.backgroundKeys.Acquire(ctx, 1); err != nil {
			return err
		}
		defer t.backgroundKeys.Release(1)
	}
	return t.keys.Acquire(ctx, 1)
}

// giveWay lets the work that is ready go first. Few do so at a time and the
// rest sleep, so Go's run queue stays short however many agents have sent something.
func (t connTurns) giveWay() {
	_ = t.backgroundReads.Acquire(context.Background(), 1) // It fails only with its context.
	runtime.Gosched()
	t.backgroundReads.Release(1)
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
	defer c.turns.giveWay()
	return c.Conn.Read(data[:min(len(data), backgroundReadBytes)])
}
