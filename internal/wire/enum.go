package wire

import (
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// enum pairs a model's constants with a protobuf enum by their spelling:
// "omni-path" is NETWORK_OMNI_PATH, and "" is NETWORK_UNSPECIFIED.
type enum[T ~string, E ~int32] struct {
	prefix string
	names  map[int32]string
	values map[string]int32
}

var (
	causes      = enum[placement.Cause, pb.Cause]{"CAUSE_", pb.Cause_name, pb.Cause_value}
	gpuVendors  = enum[topology.GPUVendor, pb.GpuVendor]{"GPU_VENDOR_", pb.GpuVendor_name, pb.GpuVendor_value}
	leaseStates = enum[cluster.LeaseState, pb.LeaseState]{"LEASE_STATE_", pb.LeaseState_name, pb.LeaseState_value}
	limits      = enum[placement.Limit, pb.Limit]{"LIMIT_", pb.Limit_name, pb.Limit_value}
	networks    = enum[topology.Network, pb.Network]{"NETWORK_", pb.Network_name, pb.Network_value}
	policies    = enum[placement.Policy, pb.Policy]{"POLICY_", pb.Policy_name, pb.Policy_value}
	portStates  = enum[topology.PortState, pb.PortState]{"PORT_STATE_", pb.PortState_name, pb.PortState_value}
	unfitnesses = enum[topology.Unfitness, pb.Unfitness]{"UNFITNESS_", pb.Unfitness_name, pb.Unfitness_value}
	reasons     = enum[placement.Reason, pb.Reason]{"REASON_", pb.Reason_name, pb.Reason_value}
)

// encode turns a value that is no constant of the model into one that decode refuses.
func (e enum[T, E]) encode(value T) E {
	if value == "" {
		return 0
	}
	if number, ok := e.values[e.prefix+strings.ToUpper(strings.ReplaceAll(string(value), "-", "_"))]; ok {
		return E(number)
	}
	return -1
}

func (e enum[T, E]) decode(d *decoder, number E) T {
	if number == 0 {
		return ""
	}
	name, ok := e.names[int32(number)]
	if !ok {
		what := strings.ToLower(strings.ReplaceAll(e.prefix, "_", " "))
		d.failf("this release knows no %swith the number %d; check the value, or use one release of railyard on both sides", what, number)
	}
	return T(strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, e.prefix), "_", "-")))
}
