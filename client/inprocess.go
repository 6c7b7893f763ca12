package client

import (
	"context"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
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

type inProcess struct{ registry registry.Registry }

func (c *inProcess) RegisterXML(ctx context.Context, name string, xml []byte, options ...RegisterOption) (*Node, error) {
	return c.registry.RegisterXML(ctx, name, xml, observationTime(time.Time{}, options))
}

func (c *inProcess) Register(ctx context.Context, name string, machine *topology.Machine, options ...RegisterOption) (*Node, error) {
	return c.registry.Register(ctx, name, machine, observationTime(time.Now(), options))
}

func (c *inProcess) Report(ctx context.Context, name string, machine *topology.Machine, heartbeat time.Duration) error {
	// With nothing to send or write, registering each time is as cheap as telling whether the machine changed.
	return c.registry.Report(ctx, name, registry.Agent{Fingerprint: name, Heartbeat: heartbeat}, machine)
}

func (c *inProcess) Nodes(ctx context.Context, options ...ListOption) ([]Node, error) {
	return c.registry.List(ctx, slices.Contains(options, WithAddresses))
}

func (c *inProcess) Node(ctx context.Context, name string) (*Node, error) {
	return c.registry.Node(ctx, name)
}

func (c *inProcess) RemoveNode(ctx context.Context, name string) error {
	return c.registry.Remove(ctx, name)
}

func (c *inProcess) Drain(ctx context.Context, host, port, reason string) error {
	return c.registry.Drain(ctx, host, port, reason, "")
}

func (c *inProcess) Resume(ctx context.Context, host, port string) error {
	return c.registry.Resume(ctx, host, port)
}

func (c *inProcess) Plan(ctx context.Context, job placement.Job) (*placement.Plan, error) {
	return c.registry.Plan(ctx, job)
}

func (c *inProcess) StoredPlan(ctx context.Context, id string) (*placement.Plan, error) {
	return c.registry.StoredPlan(ctx, id)
}

func (c *inProcess) RenewedPlan(ctx context.Context, id string) (*placement.Plan, error) {
	plan, err := c.registry.StoredPlan(ctx, id)
	if err == nil {
		plan, err = c.registry.Renew(ctx, plan)
	}
	if err != nil || plan.ID == id {
		return plan, err
	}
	return c.registry.Keep(ctx, plan)
}

func (c *inProcess) Explain(ctx context.Context, planID string, rank int, device string) (*explain.Explanation, error) {
	return c.registry.Explain(ctx, planID, rank, device)
}

func (c *inProcess) Close() error { return nil }
