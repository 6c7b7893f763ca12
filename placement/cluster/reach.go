package cluster

import "github.com/railyard-hpc/railyard/placement/topology"

// Reach says how the hosts of a job reach each other, for hosts that each choose their ports alone.
type Reach struct {
	// Network is the one that a plan for the hosts would take. It is empty when they share no fabric.
	Network topology.Network
	// Fabrics holds the site's names for that plan's fabrics. One without is GUID/KEY,
	// its subnet manager and partition, if all the hosts agree on those.
	Fabrics []string
	// Vouched is set when every host has an agent that keeps its port states true.
	Vouched bool
	// Miscabled names, by host, the ports that have the name of one of those fabrics but are not on it.
	Miscabled map[string][]string
	// EvenPorts names the ports that leave NCCL as many on every host, under lists of like hosts such as n[1-4].
	// It is nil if the hosts have no GPUs or as many ports already, and unless Vouched.
	EvenPorts map[string][]string
}
