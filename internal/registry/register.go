package registry

import (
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
// The host name within the machine is ignored.
func (reg *Registry) Register(ctx context.Context, name string, machine *topology.Machine, observedAt time.Time) (*topology.Host, error) {
	record, err := reg.put(ctx, name, machine, observedAt, Agent{})
	if err != nil {
		return nil, err
	}
	return reg.viewOne(record)
}

// Report is Register for an agent, which has just read the machine.
func (reg *Registry) Report(ctx context.Context, name string, agent Agent, machine *topology.Machine) error {
	if err := agent.check(name); err != nil {
		return err
	}
	_, err := reg.put(ctx, name, machine, reg.now(), agent)
	return err
}

// Heartbeat notes that an agent's host is still the machine with that fingerprint, which
// costs no write. The result is false if the fingerprint is not the kept one, and a Report is needed.
func (reg *Registry) Heartbeat(ctx context.Context, name string, agent Agent) (bool, error) {
	if err := agent.check(name); err != nil {
		return false, err
	}
	if known, err := reg.Store.Confirm(ctx, name, agent, reg.now()); known || err != nil {
		return known, err
	}
	registered, err := reg.registeredName(ctx, name)
	if err != nil || registered == name {
		return false, err
	}
	return reg.Store.Confirm(ctx, registered, agent, reg.now())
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

// checkedTopology returns the topology to keep. It leaves out any drains that came with it, which Resume could never lift.
func checkedTopology(host string, machine *topology.Machine) (*topology.Node, error) {
	if err := topology.ValidateHostName(host); err != nil {
		return nil, err
	}
	if machine == nil || machine.Node == nil {
		return nil, fault.Invalid.Errorf("no topology was given for %s; send an hwloc export or a machine that has been read", host)
	}
	if err := machine.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", host, err)
	}
	if err := machine.Node.RequirePorts(host); err != nil {
		return nil, err
	}
	node := machine.Node.WithOwnCards()
	for _, port := range node.Ports() {
		port.Drain = nil
	}
	return node, nil
}

func (reg *Registry) put(ctx context.Context, name string, machine *topology.Machine, observedAt time.Time, agent Agent) (*Record, error) {
	node, err := checkedTopology(name, machine)
	if err != nil {
		return nil, err
	}
	// The caller's clock may be ahead of ours.
	if now := reg.now(); observedAt.After(now) {
		observedAt = now
	}
	record := Record{
		Name:       name,
		Topology:   node,
		Digest:     DigestOf(node),
		Addresses:  slices.Clone(machine.Addresses),
		Board:      checkedBoard(machine),
		ObservedAt: observedAt.UTC(),
		Agent:      agent,
	}
	// A host that the rules cannot be applied to is refused before it is kept.
	if _, err := reg.viewOne(&record); err != nil {
		return nil, err
	}
	if record.Name, err = reg.registeredName(ctx, name); err != nil {
		return nil, err
	}
	return reg.Store.Update(ctx, record.Name, func(current *Record) (*Record, error) {
		next := record
		next.Problems = problemsAfter(current, machine, agent, reg.now())
		if current != nil {
			next.FullName, next.Drains = current.FullName, tiedToSlots(tiedToSlots(current.Drains, current.Topology), node)
		}
		if len(name) > len(next.fullName()) {
			next.FullName = name
		}
		return &next, nil
	})
}

// RemoveNode forgets a host and its drains.
func (reg *Registry) RemoveNode(ctx context.Context, name string) error {
	if err := topology.ValidateHostName(name); err != nil {
		return err
	}
	name, err := reg.registeredName(ctx, name)
	if err != nil {
		return err
	}
	_, err = reg.Store.Update(ctx, name, func(current *Record) (*Record, error) {
		if current == nil {
			return nil, fault.NotFound.Errorf("host %s is not registered; 'railyard node list' shows those that are", name)
		}
		return nil, nil
	})
	return err
}
