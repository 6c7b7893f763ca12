package client_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestEqualTopologiesFromASourceAreSolvedOnce(t *testing.T) {
	unreadable := fault.BadInput.Errorf("unreadable")
	c := client.InProcess(client.InProcessOptions{Source: func(host string) (*topology.Machine, time.Time, error) {
		switch host[0] {
		case 'a':
			return registrytest.Machine(t, registrytest.DualRail), exportTime(), nil
		case 'b':
			return registrytest.Machine(t, registrytest.UnknownLocality), exportTime().Add(-time.Hour), nil
		case 'x':
			return nil, time.Time{}, unreadable
		}
		return nil, time.Time{}, nil
	}})

	plan, err := c.Plan(t.Context(), registrytest.Job(t, "a1,b1,a2,b2,a3"))
	testenv.Must(t, err)
	if len(plan.Layouts) != 2 || plan.Oldest.Host != "b1" {
		t.Errorf("got %d layouts, and %v as the oldest", len(plan.Layouts), plan.Oldest)
	}
	if _, err := c.Plan(t.Context(), registrytest.Job(t, "a1,n2,n1")); !errors.Is(err, fault.NotFound) || !strings.Contains(err.Error(), "n[1-2]") {
		t.Errorf("unknown hosts gave %v", err)
	}
	if _, err := c.Plan(t.Context(), registrytest.Job(t, "a1,x1")); !errors.Is(err, unreadable) {
		t.Errorf("an unreadable host gave %v", err)
	}

	testenv.Must(t, c.Drain(t.Context(), "a1", "mlx4_0", ""))
	plan, err = c.Plan(t.Context(), registrytest.Job(t, "a1,a2"))
	testenv.Must(t, err)
	if used := registrytest.PortsInUse(plan); used["a1/mlx4_0:1"] || !used["a2/mlx4_0:1"] {
		t.Errorf("with mlx4_0 drained on a1 alone the plan uses %v", used)
	}
}
