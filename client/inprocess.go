package client

import (
	"context"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// InProcessOptions configures InProcess. The zero value knows only the nodes that are registered.
type InProcessOptions struct {
	// Site holds the site's rules, or is nil.
	Site *site.Site
	// Source supplies the hosts that are not registered, or is nil. Nodes does not list them.
	Source Source
}

// Source looks up a host each time that a call names it. observedAt is when its
// port states were read, or zero. For a host that it does not know it returns a
// nil machine and no error, so that all such hosts can be named together.
//
// It may return one machine for any number of hosts, at no cost. Equal
// topologies of different machines are solved once too.
type Source func(host string) (machine *topology.Machine, observedAt time.Time, err error)

// InProcess returns a client that needs no server. It keeps its nodes and its
// latest 256 plans in memory. What it returns is shared and must not be changed.
func InProcess(options InProcessOptions) Client {
	return &inProcess{registry.Registry{Store: &registry.Memory{}, Site: options.Site, Source: registry.Source(options.Source)}}
}

// inProcess has most of its methods from the registry.
type inProcess struct{ registry.Registry }

func (c *inProcess) RegisterXML(ctx context.Context, name string, xml []byte, options ...RegisterOption) (*Node, error) {
	return c.Registry.RegisterXML(ctx, name, xml, observationTime(time.Time{}, options))
}

func (c *inProcess) Register(ctx context.Context, name string, machine *topology.Machine, options ...RegisterOption) (*Node, error) {
	return c.Registry.Register(ctx, name, machine, observationTime(time.Now(), options))
}

func (c *inProcess) Report(ctx context.Context, name string, machine *topology.Machine, heartbeat time.Duration) error {
	// With nothing to send or write, registering each time is as cheap as telling whether the machine changed.
	return c.Registry.Report(ctx, name, registry.Agent{Fingerprint: name, Heartbeat: heartbeat}, machine)
}

func (c *inProcess) Nodes(ctx context.Context, options ...ListOption) ([]Node, error) {
	return c.Registry.Nodes(ctx, slices.Contains(options, WithAddresses))
}

func (c *inProcess) RenewedPlan(ctx context.Context, id string) (*placement.Plan, error) {
	plan, err := c.StoredPlan(ctx, id)
	if err == nil {
		plan, err = c.Renew(ctx, plan)
	}
	if err != nil || plan.ID == id {
		return plan, err
	}
	return c.Keep(ctx, plan)
}

func (c *inProcess) Close() error { return nil }
