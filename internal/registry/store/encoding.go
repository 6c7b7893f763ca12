package store

import (
	"errors"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/topology"
	storev1 "github.com/railyard-hpc/railyard/proto/railyard/store/v1"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// Decoding does not validate, since a later release may have stricter rules than the one
// that stored the value. Damage is caught by the checksum instead.

// encodeRecord leaves out the record's name, which is its key, and its topology, which is kept under its digest.
func encodeRecord(record *registry.Record) ([]byte, error) {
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

// decodeRecord leaves Topology to the caller.
func decodeRecord(name string, data []byte) (*registry.Record, error) {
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

func decodeTopology(data []byte) (*topology.Node, error) {
	var m pb.Topology
	if err := proto.Unmarshal(data, &m); err != nil {
		return nil, err
	}
	return wire.DecodeKeptTopology(&m)
}

func encodePlan(plan *placement.Plan) ([]byte, error) {
	return proto.Marshal(&storev1.PlanRecord{Plan: wire.EncodePlan(plan)})
}

func decodePlan(data []byte) (*placement.Plan, error) {
	var m storev1.PlanRecord
	if err := proto.Unmarshal(data, &m); err != nil {
		return nil, err
	}
	return wire.DecodeKeptPlan(m.GetPlan())
}

func encodeLease(lease cluster.Lease) ([]byte, error) {
	return proto.Marshal(&storev1.LeaseRecord{Lease: wire.EncodeLease(lease)})
}

func decodeLease(data []byte) (cluster.Lease, error) {
	var m storev1.LeaseRecord
	if err := proto.Unmarshal(data, &m); err != nil {
		return cluster.Lease{}, err
	}
	return wire.DecodeLease(m.GetLease())
}

// encode leaves out the key.
func (h *header) encode() ([]byte, error) {
	return proto.Marshal(&storev1.Header{Owner: h.owner, KeptAt: wire.EncodeTime(h.keptAt), Size: h.size})
}

func decodeHeader(key string, data []byte) (*header, error) {
	var m storev1.Header
	if err := proto.Unmarshal(data, &m); err != nil {
		return nil, err
	}
	keptAt, err := wire.DecodeTime(m.GetKeptAt())
	return &header{key: key, owner: m.GetOwner(), keptAt: keptAt, size: m.GetSize()}, err
}
