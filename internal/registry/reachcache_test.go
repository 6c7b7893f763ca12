package registry_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestACachedReachIsAlwaysTheCurrentOne(t *testing.T) {
	rules, err := site.Parse("site", []byte("[[rule]]\nports = 'mlx4_0'\nfabric = 'a'\n[[rule]]\nports = 'mlx4_1'\nfabric = 'b'\n"))
	testenv.Must(t, err)
	up, down := registrytest.Machine(t, registrytest.DualRail), registrytest.Machine(t, registrytest.DualRail)
	for _, port := range down.Node.Ports()[:2] {
		port.State = topology.Down
	}
	ctx, agent, answers := t.Context(), registry.Agent{Fingerprint: "f", Heartbeat: time.Second}, map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(1e9, 0)
		reg := &registry.Registry{Store: &registry.Memory{}, Site: rules, Now: func() time.Time { return now }}
		cache := registry.NewReachCache(reg)
		host := func() string { return rapid.SampledFrom([]string{"n1", "n2", "other"}).Draw(t, "host") }
		card := func() string { return rapid.SampledFrom([]string{"mlx4_0", "mlx4_1"}).Draw(t, "card") }
		// A change to a host that is not registered fails, and changes nothing.
		t.Repeat(map[string]func(*rapid.T){
			"up":      func(*rapid.T) { _ = reg.Report(ctx, host(), agent, up) },
			"down":    func(*rapid.T) { _ = reg.Report(ctx, host(), agent, down) },
			"by hand": func(*rapid.T) { _, _ = reg.Register(ctx, host(), up, now) },
			"drain":   func(*rapid.T) { _ = reg.Drain(ctx, host(), card(), "") },
			"resume":  func(*rapid.T) { _ = reg.Resume(ctx, host(), card()) },
			"remove":  func(*rapid.T) { _ = reg.RemoveNode(ctx, host()) },
			"wait":    func(*rapid.T) { now = now.Add(2 * time.Second) },
			"heartbeat": func(*rapid.T) {
				_, _ = reg.Heartbeat(ctx, host(), agent)
				now = now.Add(time.Second)
			},
			"": func(t *rapid.T) {
				want, got := fmt.Sprint(reg.Reach(ctx, "n[1-2]")), fmt.Sprint(cache.Reach(ctx, "n[1-2]"))
				if answers[want] = true; got != want {
					t.Fatalf("got %s, want %s", got, want)
				}
			},
		})
	})
	if len(answers) < 4 {
		t.Errorf("the changes gave only the answers %v", answers)
	}
}

// countingReads counts the records that are read.
type countingReads struct {
	registry.Memory
	read int
}

func (c *countingReads) Records(ctx context.Context, names []string) ([]*registry.Record, error) {
	c.read += len(names)
	return c.Memory.Records(ctx, names)
}

// A prolog registers its host again: by hand, or as the agent would but under a fingerprint of its own.
func TestTheHostsOfAJobShareOneReading(t *testing.T) {
	const hosts = 200
	machine := registrytest.Machine(t, registrytest.DualRail)
	for _, heartbeat := range []time.Duration{0, 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, kept := t.Context(), &countingReads{}
			reg := &registry.Registry{Store: kept}
			register := func(i int, fingerprint string) error {
				if heartbeat > 0 {
					return reg.Report(ctx, fmt.Sprint("n", i), registry.Agent{Fingerprint: fingerprint, Heartbeat: heartbeat}, machine)
				}
				_, err := reg.Register(ctx, fmt.Sprint("n", i), machine, time.Now())
				return err
			}
			for i := range hosts {
				testenv.Must(t, errors.Join(register(i, "agent"), reg.Drain(ctx, fmt.Sprint("n", i), "mlx4_0:1", "")))
			}
			cache, read := registry.NewReachCache(reg), 0
			for i := range hosts {
				time.Sleep(time.Millisecond)
				testenv.Must(t, register(i, "prolog"))
				kept.read = 0
				_, err := cache.Reach(ctx, "n[0-199]")
				testenv.Must(t, err)
				if _, err := cache.Reach(ctx, "m[0-199]"); !errors.Is(err, fault.NotFound) {
					t.Fatalf("hosts that are not registered gave %v", err)
				}
				read += kept.read
			}
			if read != 2*hosts {
				t.Errorf("with a heartbeat of %v, the prologs of two jobs of %d hosts read %d records", heartbeat, hosts, read)
			}
		})
	}
}
