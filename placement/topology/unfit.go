package topology

// Unfitness is why a port that may well be active can carry no job.
type Unfitness string

// The kinds of unfit port.
const (
	// ManagementOnly carries only management packets, as ConnectX-8's smi devices do.
	ManagementOnly Unfitness = "management-only"
	// BoardInternal leads only to the host's own NVSwitches.
	BoardInternal Unfitness = "board-internal"
	// NoGID has no GID in the network namespace that it was read in.
	NoGID Unfitness = "no-gid"
	// NoAddress is a RoCE port without an IP address, beside ports that have one.
	NoAddress Unfitness = "no-address"
)

// Description completes "mlx5_0:1 ...".
func (u Unfitness) Description() string {
	switch u {
	case ManagementOnly:
		return "carries only subnet management packets"
	case BoardInternal:
		return "leads only to this host's NVSwitches"
	case NoGID:
		return "has no GID in this network namespace"
	case NoAddress:
		return "has no IP address, although other RoCE ports of the host have one"
	}
	return "can carry a job"
}

// WhyUnfit says why one of the node's ports can carry no job, or returns "" if it can.
//
// RoCE can run on link-local GIDs alone, so a missing address counts only beside a
// port that has one and could be a rail: a slow management port does not count.
func (n *Node) WhyUnfit(port PortRef) Unfitness {
	if port.Unfit != "" || port.Fabric.Network != RoCE || port.Fabric.HasAddress() {
		return port.Unfit
	}
	speed := port.Rate.Narrower(port.Card.Link)
	for _, card := range n.Cards {
		for _, other := range card.Ports {
			couldBeRail := other.Alive() && other.ExcludedBy == "" && !other.Rate.Narrower(card.Link).FarSlowerThan(speed)
			if other.Fabric.Network == RoCE && other.Fabric.HasAddress() && couldBeRail {
				return NoAddress
			}
		}
	}
	return ""
}
