package cli

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestThisHostHasTheServersDrainsAndItsOwnPortStates(t *testing.T) {
	server := client.InProcess(client.InProcessOptions{})
	_, err := server.Register(t.Context(), thisHost(), registrytest.Machine(t, registrytest.DualRail))
	testenv.Must(t, err)
	testenv.Must(t, server.Drain(t.Context(), thisHost(), "mlx4_0", "cable"))

	live := *registrytest.Machine(t, registrytest.DualRail)
	live.Node = live.Node.WithOwnCards()
	live.Node.Ports()[3].State = topology.Down
	cmd := new(cobra.Command)
	cmd.SetContext(t.Context())
	hosts := (&serverFlags{server: "any", opened: server}).withSiteServer(cmd, func(string) (*topology.Machine, time.Time, error) {
		return &live, time.Now(), nil
	})
	for _, c := range []struct {
		host   string
		usable []string
	}{
		{thisHost(), []string{"mlx4_1:1"}},
		{"localhost", []string{"mlx4_1:1"}},
		{"unregistered", []string{"mlx4_0:1", "mlx4_0:2", "mlx4_1:1"}},
	} {
		machine, _, err := hosts(c.host)
		testenv.Must(t, err)
		if got := topology.PortNames(placement.Usable(machine.Node)); !slices.Equal(got, c.usable) {
			t.Errorf("%s may use %v, want %v", c.host, got, c.usable)
		}
	}
}

// staleServer knows one host, whose agent has gone quiet.
type staleServer struct {
	client.Client
	host client.Node
}

func (s staleServer) Nodes(context.Context, ...client.ListOption) ([]client.Node, error) {
	return []client.Node{s.host}, nil
}

func TestAStaleHostIsNamedAndItsLIDsProveNothing(t *testing.T) {
	live := registrytest.Machine(t, registrytest.DualRail)
	server := staleServer{host: client.Node{Name: "quiet", Topology: live.Node, Stale: true, Addresses: []topology.Address{{Port: "mlx4_0:1", LID: 7}}}}
	var said strings.Builder
	cmd := new(cobra.Command)
	cmd.SetContext(t.Context())
	cmd.SetErr(&said)
	hosts := (&serverFlags{server: "any", opened: server}).withSiteServer(cmd, func(string) (*topology.Machine, time.Time, error) {
		return live, time.Now(), nil
	})
	for range 2 {
		machine, _, err := hosts("quiet")
		testenv.Must(t, err)
		if len(machine.Addresses) > 0 {
			t.Errorf("the plan would go by %v", machine.Addresses)
		}
	}
	if strings.Count(said.String(), "quiet is stale") != 1 {
		t.Errorf("want one warning, got %q", said.String())
	}
}
