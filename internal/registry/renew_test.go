package registry_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

func TestARenewedPlanKeepsItsRanksAndLosesTheBadPorts(t *testing.T) {
	reg, ctx := registryOf(t, registrytest.EightRail, "n1", "n2", "n3"), t.Context()
	job := placement.Job{Hosts: []mapping.Host{{Name: "n1"}, {Name: "N2"}, {Name: "n3"}}, Options: placement.Options{GPUsPerRank: 1}}
	plan, err := reg.Plan(ctx, job)
	testenv.Must(t, err)
	testenv.Must(t, reg.RemoveNode(ctx, "n3"))
	if same, err := reg.Renew(ctx, plan); same != plan {
		t.Fatalf("a plan whose ports are as they were was not kept: %v", err)
	}

	testenv.Must(t, reg.Drain(ctx, "n1", "mlx5_0", ""))
	reg.Site = siteOf(t, "[[rule]]\nhosts = 'n2'\nports = 'mlx5_1,mlx5_2'\nexclude = true\n")
	renewed, err := reg.Renew(ctx, plan)
	testenv.Must(t, err)
	before, after := registrytest.PortsInUse(plan), registrytest.PortsInUse(renewed)
	for _, port := range []string{"n1/mlx5_0:1", "N2/mlx5_1:1"} {
		if !before[port] || after[port] {
			t.Errorf("%s was in use: %v, and is: %v", port, before[port], after[port])
		}
	}
	for was := range plan.Ranks() {
		if now, _ := renewed.Rank(was.Number); now.Host != was.Host || !now.CPUs.Equal(was.CPUs) || !slices.Equal(now.GPUs, was.GPUs) {
			t.Errorf("rank %d went from %+v to %+v", was.Number, was.Seat, now.Seat)
		}
	}
	notes := explain.Notes(renewed, time.Now())
	if !slices.ContainsFunc(notes, func(n explain.Note) bool {
		return strings.Contains(n.Text, "only 6 ports on n[1,3] too, as there are no more on N2")
	}) {
		t.Errorf("no note says that NCCL's devices are evened out: %v", notes)
	}

	testenv.Must(t, reg.Drain(ctx, "n1", "all", ""))
	if _, err := reg.Renew(ctx, plan); !errors.Is(err, fault.Unsatisfiable) {
		t.Errorf("a host without ports gave %v", err)
	}
}
