// Package stored converts between the model and the bytes that a durable store
// keeps. It is apart from package wire so that clients do not link it.
//
// Decoding does not validate, since a later release may have stricter rules than the one
// that stored the value. Damage is caught by the checksum instead.
package stored

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
	storev1 "github.com/railyard-hpc/railyard/proto/railyard/store/v1"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// EncodeRecord leaves out the record's name, which is its key, and its topology, which is kept under its digest.
func EncodeRecord(record *registry.Record) ([]byte, error) {
	drains := make(map[string]*pb.Drain, len(record.Drains))
	for port, drain := range record.Drains {
		drains[drainKey(port)] = wire.EncodeDrain(drain)
	}
	// The drains go in order, so that equal stores give equal backups.
	return proto.MarshalOptions{Deterministic: true}.Marshal(&storev1.HostRecord{
		TopologyDigest:   record.Digest[:],
		Addresses:        wire.EncodeAddresses(record.Addresses),
		Board:            wire.EncodeBoard(record.Board),
		Problems:         wire.EncodeProblems(record.Problems),
		ObservedAt:       wire.EncodeTime(record.ObservedAt),
		AgentFingerprint: record.Agent.Fingerprint,
		AgentHeartbeat:   wire.EncodeDuration(record.Agent.Heartbeat),
		Drains:           drains,
		FullName:         record.FullName,
	})
}

// DecodeRecord is the reverse of EncodeRecord. The caller fills in Topology.
func DecodeRecord(name string, data []byte) (*registry.Record, error) {
	var m storev1.HostRecord
	if err := proto.Unmarshal(data, &m); err != nil {
		return nil, err
	}
	if len(m.GetTopologyDigest()) != len(registry.Digest{}) {
		return nil, errors.New("it names no topology")
	}
	observedAt, err := wire.DecodeTime(m.GetObservedAt())
	if err != nil {
		return nil, err
	}
	record := &registry.Record{
		Name:       name,
		FullName:   m.GetFullName(),
		Digest:     registry.Digest(m.GetTopologyDigest()),
		Addresses:  wire.DecodeAddresses(m.GetAddresses()),
		Board:      wire.DecodeBoard(m.GetBoard()),
		ObservedAt: observedAt,
		Agent:      registry.Agent{Fingerprint: m.GetAgentFingerprint(), Heartbeat: m.GetAgentHeartbeat().AsDuration()},
	}
	if record.Problems, err = wire.DecodeProblems(m.GetProblems()); err != nil {
		return nil, err
	}
	for port, drain := range m.GetDrains() {
		if record.Drains == nil {
			record.Drains = map[topology.PortID]topology.Drain{}
		}
		if record.Drains[portOfKey(port)], err = wire.DecodeDrain(drain); err != nil {
			return nil, err
		}
	}
	return record, nil
}

func drainKey(id topology.PortID) string { return strings.TrimSuffix(id.Name()+" "+id.PCI, " ") }

func portOfKey(key string) topology.PortID {
	name, pci, _ := strings.Cut(key, " ")
	colon := strings.LastIndexByte(name, ':')
	number, _ := strconv.Atoi(name[colon+1:])
	return topology.PortID{PCI: pci, Device: name[:max(0, colon)], Number: number}
}

// EncodeTopology converts a topology.
func EncodeTopology(node *topology.Node) ([]byte, error) {
	return wire.MarshalTopology(node)
}

// DecodeTopology is the reverse of EncodeTopology.
func DecodeTopology(data []byte) (*topology.Node, error) {
	var m pb.Topology
	if err := proto.Unmarshal(data, &m); err != nil {
		return nil, err
	}
	return wire.DecodeKeptTopology(&m)
}

// EncodePlan converts a plan.
func EncodePlan(plan *placement.Plan) ([]byte, error) {
	return proto.Marshal(&storev1.PlanRecord{Plan: wire.EncodePlan(plan)})
}

// DecodePlan is the reverse of EncodePlan.
func DecodePlan(data []byte) (*placement.Plan, error) {
	var m storev1.PlanRecord
	if err := proto.Unmarshal(data, &m); err != nil {
		return nil, err
	}
	return wire.DecodeKeptPlan(m.GetPlan())
}

// LeaseID is the key of a lease. With no host it is the start of the keys of all the job's leases.
func LeaseID(job registry.JobID, host string) string { return fmt.Sprintf("%010d/%s", job, host) }

// JobOfLease returns the job in a LeaseID, or 0 for other text.
func JobOfLease(id string) (job registry.JobID) {
	_, _ = fmt.Sscanf(id, "%d/", &job)
	return job
}

// EncodeLease converts a lease.
func EncodeLease(lease registry.Lease) ([]byte, error) {
	return proto.Marshal(&storev1.LeaseRecord{Lease: wire.EncodeLease(lease)})
}

// DecodeLease is the reverse of EncodeLease.
func DecodeLease(data []byte) (registry.Lease, error) {
	var m storev1.LeaseRecord
	if err := proto.Unmarshal(data, &m); err != nil {
		return registry.Lease{}, err
	}
	return wire.DecodeLease(m.GetLease())
}
