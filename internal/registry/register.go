package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The bounds on what an agent says of itself.
const (
	minHeartbeat        = 10 * time.Millisecond
	maxHeartbeat        = time.Hour
	maxFingerprintBytes = 128
)

// RegisterXML is Register for an hwloc export.
func (reg *Registry) RegisterXML(ctx context.Context, name string, xml []byte, observedAt time.Time) (*topology.Host, error) {
	machine, err := hwloc.Parse(xml)
	if err != nil {
		return nil, err
	}
	return reg.Register(ctx, name, machine, observedAt)
}

// Register adds or replaces a host, and keeps its drains. observedAt is zero when unknown.
// The source's own name for the host is not kept, so it is not judged.
func (reg *Registry) Register(ctx context.Context, name string, machine *topology.Machine, observedAt time.Time) (*topology.Host, error) {
	machine = cmp.Or(machine, &topology.Machine{})
	kind, err := KindOf(name, machine.Node)
	if err != nil {
		return nil, err
	}
	record, err := reg.put(ctx, name, kind, machine.Addresses, observedAt, Agent{})
	if err != nil {
		return nil, err
	}
	return reg.viewOne(record)
}

// Report takes an agent's word that its host is, right now, of that kind.
func (reg *Registry) Report(ctx context.Context, name string, agent Agent, kind Kind, addresses []topology.Address) error {
	if err := agent.check(name); err != nil {
		return err
	}
	_, err := reg.put(ctx, name, kind, addresses, reg.now(), agent)
	return err
}

// Heartbeat takes an agent's word that its host is still the machine with that fingerprint, which
// costs no write. The result is false if the fingerprint is not the kept one, and a Report is needed.
func (reg *Registry) Heartbeat(ctx context.Context, name string, agent Agent) (bool, error) {
	if err := agent.check(name); err != nil {
		return false, err
	}
	return reg.Store.Confirm(ctx, name, agent, reg.now())
}

func (a Agent) check(name string) error {
	if err := CheckAgent(name, a.Heartbeat); err != nil {
		return err
	}
	if a.Fingerprint == "" || len(a.Fingerprint) > maxFingerprintBytes {
		return fault.Invalid.Errorf("a report needs a fingerprint of 1 to %d bytes; send a hash of the machine", maxFingerprintBytes)
	}
	return nil
}

// CheckAgent reports what is wrong with an agent's settings, so that it need not reach a server to learn it.
func CheckAgent(name string, heartbeat time.Duration) error {
	if heartbeat < minHeartbeat || heartbeat > maxHeartbeat {
		return fault.Invalid.Errorf("a heartbeat of %v is out of range; give one from %v to %v", heartbeat, minHeartbeat, maxHeartbeat)
	}
	return topology.ValidateHostName(name)
}

func (reg *Registry) put(ctx context.Context, name string, kind Kind, addresses []topology.Address, observedAt time.Time, agent Agent) (*Record, error) {
	if err := kind.topology.ValidateAddresses(addresses); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// The caller's clock may be ahead of ours.
	if now := reg.now(); observedAt.After(now) {
		observedAt = now
	}
	record := Record{
		Name:       name,
		Topology:   kind.topology,
		Digest:     kind.digest,
		Addresses:  slices.Clone(addresses),
		ObservedAt: observedAt.UTC(),
		Agent:      agent,
	}
	// A host that the rules cannot be applied to is refused before it is kept.
	if _, err := reg.viewOne(&record); err != nil {
		return nil, err
	}
	return reg.Store.Update(ctx, name, func(current *Record) (*Record, error) {
		next := record
		if current != nil {
			next.Drains = current.Drains
		}
		return &next, nil
	})
}

// Remove forgets a host and its drains.
func (reg *Registry) Remove(ctx context.Context, name string) error {
	if err := topology.ValidateHostName(name); err != nil {
		return err
	}
	_, err := reg.Store.Update(ctx, name, func(current *Record) (*Record, error) {
		if current == nil {
			return nil, fault.NotFound.Errorf("host %s is not registered; 'railyard node list' shows those that are", name)
		}
		return nil, nil
	})
	return err
}
