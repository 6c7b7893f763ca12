package registry_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
)

func registryOf(t *testing.T, example string, hosts ...string) *registry.Registry {
	reg := &registry.Registry{Store: &registry.Memory{}}
	for _, host := range hosts {
		machine := registrytest.Machine(t, example)
		machine.Addresses = nil
		_, err := reg.Register(t.Context(), host, machine, time.Time{})
		testenv.Must(t, err)
	}
	return reg
}

func siteOf(t *testing.T, text string) *site.Site {
	rules, err := site.Parse("site.toml", []byte(text))
	testenv.Must(t, err)
	return rules
}

func TestAHostHasOneRecordUnderAllItsNames(t *testing.T) {
	reg, ctx := registryOf(t, registrytest.DualRail, "n1", "N1", "n1.example.org"), t.Context()
	reg.Site = siteOf(t, "[[rule]]\nhosts = 'N[1-2]'\nports = 'mlx4_1'\nexclude = true\n")
	testenv.Must(t, reg.Drain(ctx, "N1.Example.org", "mlx4_0:2", ""))
	agent := registry.Agent{Fingerprint: "f", Heartbeat: time.Second}
	testenv.Must(t, reg.Report(ctx, "N1", agent, registrytest.Machine(t, registrytest.DualRail)))
	if known, err := reg.Heartbeat(ctx, "n1.example.org", agent); !known {
		t.Errorf("the heartbeat was not taken: %v", err)
	}
	for hosts, want := range map[string]string{"N1": "N1", "n1.example.org,n1,N1": "n1.example.org"} {
		job := registrytest.Job(t, hosts)
		job.Mapping.Ranks = 3
		plan, err := reg.Draft(ctx, job)
		testenv.Must(t, err)
		if used := registrytest.PortsInUse(plan); len(used) != 1 || !used[want+"/mlx4_0:1"] {
			t.Errorf("%s uses %v", hosts, used)
		}
	}
	testenv.Must(t, reg.RemoveNode(ctx, "N1"))
	if left, _ := reg.Nodes(ctx, false); len(left) > 0 {
		t.Errorf("%s is left", left[0].Name)
	}
}

func TestHostsOfTwoDomainsStayApart(t *testing.T) {
	reg, ctx := registryOf(t, registrytest.DualRail, "n1.a.org", "n1.b.org", "n2", "n2.a.org", "n2.b.org", "n3", "10.0.0.1", "10.0.0.2"), t.Context()
	reg.Site = siteOf(t, "[[rule]]\nhosts = '*.a.org,n[3-4].c.org,10'\nports = 'mlx4_1'\nexclude = true\n")
	plan, err := reg.Draft(ctx, registrytest.Job(t, "n[1-2].a.org,n[1-2].b.org,n3,10.0.0.[1-2]"))
	testenv.Must(t, err)
	var excluded []string
	for _, host := range plan.Hosts {
		if plan.Layouts[host.Shape].Node.Ports()[2].ExcludedBy != "" {
			excluded = append(excluded, host.Host)
		}
	}
	if len(plan.Hosts) != 7 || !slices.Equal(excluded, []string{"n1.a.org", "n2.a.org", "n3"}) {
		t.Errorf("the rule covers %v of %d hosts", excluded, len(plan.Hosts))
	}
	_, errRegister := reg.Register(ctx, "n1", registrytest.Machine(t, registrytest.DualRail), time.Time{})
	_, errPlan := reg.Draft(ctx, registrytest.Job(t, "n3.a.org,n3.b.org"))
	for i, err := range []error{errRegister, errPlan, reg.Drain(ctx, "n1", "all", "")} {
		if !errors.Is(err, fault.Invalid) {
			t.Errorf("doubtful name %d gave %v", i, err)
		}
	}
}
