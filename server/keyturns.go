package server

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/wire"
)

// keyTurns is a lane for key exchanges. Background clients queue before they
// may queue for it, so any other waits for no more of them than the lane holds.
type keyTurns struct{ background, lane *semaphore.Weighted }

func newKeyTurns() keyTurns { return keyTurns{newLane(), newLane()} }

func (k keyTurns) take(ctx context.Context, background bool) error {
	if background {
		if err := k.background.Acquire(ctx, 1); err != nil {
			return err
		}
		defer k.background.Release(1)
	}
	return k.lane.Acquire(ctx, 1)
}

// queuedConn takes a turn for its key exchange, so that a cluster that boots does not put
// thousands of them before every call. The turn runs from the client's whole hello to the
// server's first byte, and so never waits for the client.
type queuedConn struct {
	net.Conn
	turns   keyTurns
	hasTurn atomic.Bool
}

func awaitTurn(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c := hello.Conn.(*queuedConn)
	err := c.turns.take(hello.Context(), slices.Contains(hello.SupportedProtos, wire.BackgroundProtocol))
	c.hasTurn.Store(err == nil)
	return nil, err
}

func (c *queuedConn) endTurn() {
	if c.hasTurn.Swap(false) {
		c.turns.lane.Release(1)
	}
}

func (c *queuedConn) Write(data []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(data)
}
