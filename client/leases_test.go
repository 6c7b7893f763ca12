package client_test

import (
	"errors"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
	"github.com/railyard-hpc/railyard/server"
)

func dialServer(t *testing.T, options server.Options) client.Client {
	address, _ := servertest.Start(t, options)
	c, err := client.Dial(address, client.DialOptions{})
	testenv.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestLeasesThroughAServer(t *testing.T) {
	c := dialServer(t, server.Options{Retention: time.Hour})
	list := func(query client.LeaseQuery) []client.Lease {
		leases, err := c.Leases(t.Context(), query)
		testenv.Must(t, err)
		return leases
	}
	now := time.Now().UTC()
	held := client.Lease{Job: 1, Host: "n1", User: "ada", CPUs: 8, State: cluster.Held, GrantedAt: now, Note: "note", Claim: []byte("c"), Journal: []byte("j")}
	old := client.Lease{Job: 2, Host: "n1", State: cluster.Ended, EndedAt: now.Add(-2 * time.Hour)}
	testenv.Must(t, c.ReportLeases(t.Context(), "n1", []client.Lease{held, old}))
	if got := list(client.LeaseQuery{}); len(got) != 1 || got[0].State != cluster.Unknown || got[0].Journal != nil || list(client.LeaseQuery{Job: 2}) != nil {
		t.Errorf("of a host that is not registered, got %+v", got)
	}
	_, err := c.Register(t.Context(), "n1", registrytest.Machine(t, registrytest.DualRail))
	testenv.Must(t, err)
	if diff := registrytest.Diff([]client.Lease{held}, list(client.LeaseQuery{Job: 1, Journals: true})); diff != "" {
		t.Error(diff)
	}

	if err := c.ReportLeases(t.Context(), "n2", []client.Lease{held}); !errors.Is(err, fault.Invalid) {
		t.Errorf("another host's lease gave %v", err)
	}
	held.Journal = make([]byte, registry.MaxJournalBytes+1)
	if err := c.ReportLeases(t.Context(), "n1", []client.Lease{held}); !errors.Is(err, fault.TooLarge) {
		t.Errorf("a long journal gave %v", err)
	}
	testenv.Must(t, c.ReportLeases(t.Context(), "n1", nil))
	if got := list(client.LeaseQuery{Job: 1, Journals: true}); got[0].State != cluster.Ended || string(got[0].Journal) != "j" || list(client.LeaseQuery{}) != nil {
		t.Errorf("after a report without it, got %+v", got)
	}
}

func TestReachThroughAServer(t *testing.T) {
	rules, err := site.Parse("site.toml", []byte("[[rule]]\nports = \"mlx4_0\"\nfabric = \"a\"\n[[rule]]\nports = \"mlx4_1\"\nfabric = \"b\"\n"))
	testenv.Must(t, err)
	c := dialServer(t, server.Options{Site: rules})
	for host, drained := range map[string]string{"n1": "mlx4_0:1", "n2": "mlx4_0", "n3": "mlx4_1"} {
		testenv.Must(t, errors.Join(c.Report(t.Context(), host, registrytest.Machine(t, registrytest.DualRail), time.Hour), c.Drain(t.Context(), host, drained, "")))
	}
	for hosts, want := range map[string]client.Reach{
		"n[1-2]":  {Network: topology.InfiniBand, Fabrics: []string{"b"}, Vouched: true},
		"n1,n3,m": {Network: topology.InfiniBand, Fabrics: []string{"a"}},
		"n[1-3]":  {Vouched: true},
	} {
		got, err := c.Reach(t.Context(), hosts)
		if diff := registrytest.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v %s", hosts, err, diff)
		}
	}
}
