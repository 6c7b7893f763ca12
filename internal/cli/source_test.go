package cli

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// countingClient counts the calls that read nodes.
type countingClient struct {
	client.Client
	calls int
}

func (c *countingClient) Node(ctx context.Context, name string) (*client.Node, error) {
	c.calls++
	return c.Client.Node(ctx, name)
}

func (c *countingClient) Nodes(ctx context.Context, options ...client.ListOption) ([]client.Node, error) {
	c.calls++
	return c.Client.Nodes(ctx, options...)
}

func TestManyHostsAreLookedUpInFewCalls(t *testing.T) {
	const hosts = 100
	server, cmd := &countingClient{Client: client.InProcess(client.InProcessOptions{})}, &cobra.Command{}
	cmd.SetContext(t.Context())
	lookUp := (&sourceFlags{serverFlags: serverFlags{server: "unix:///unused", opened: server}}).topologies(cmd)
	for i := range hosts {
		_, err := server.Register(t.Context(), fmt.Sprint("n", i), &topology.Machine{Node: machines.New(1, 1, 1+i%3)})
		testenv.Must(t, err)
	}
	for i := range hosts {
		node, err := lookUp(fmt.Sprint("n", i))
		if testenv.Must(t, err); len(node.Cores) != 1+i%3 {
			t.Errorf("n%d has %d cores", i, len(node.Cores))
		}
	}
	if server.calls > callsAtOnce+1 {
		t.Errorf("%d calls for %d hosts", server.calls, hosts)
	}
	if _, err := lookUp("absent"); !errors.Is(err, fault.NotFound) {
		t.Errorf("an unknown host gives %v", err)
	}
}
