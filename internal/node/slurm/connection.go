package slurm

import (
	"fmt"

	"github.com/railyard-hpc/railyard/client"
)

// connection makes a hook's calls until the first fails, and none without a server.
type connection struct {
	client client.Client
	err    error
}

func (n *Node) connect() *connection {
	var c connection
	if n.Dial != nil {
		c.client, c.err = n.Dial()
	}
	return &c
}

func (c *connection) call(do func(client.Client) error) {
	if c.client != nil && c.err == nil {
		c.err = do(c.client)
	}
}

func (c *connection) failure() error {
	if c.err == nil {
		return nil
	}
	return fmt.Errorf("going on without the server: %w", c.err)
}

func (c *connection) close() {
	if c.client != nil {
		c.client.Close()
	}
}
