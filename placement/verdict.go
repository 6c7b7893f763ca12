package placement

import "github.com/railyard-hpc/railyard/placement/topology"

// Verdict is the planner's word on one port for one rank.
type Verdict struct {
	Cause Cause
	// Distance is from the rank's CPUs to the port's card.
	Distance topology.Distance
}

// Reason is the broad answer to why a rank has or lacks a port.
type Reason string

// The reasons.
const (
	Chosen          Reason = "chosen"
	TooFar          Reason = "too-far"
	Busier          Reason = "busier"
	NoBetter        Reason = "no-better"
	Down            Reason = "down"
	Drained         Reason = "drained"
	Excluded        Reason = "excluded"
	OtherFabric     Reason = "other-fabric"
	UnknownLocality Reason = "unknown-locality"
)

// Cause is the rule that decided about a port. Each belongs to one Reason.
type Cause string

// The causes that keep a whole job off a port.
const (
	CauseDown            Cause = "down"
	CauseDrained         Cause = "drained"
	CauseSiteExcluded    Cause = "site-excluded"
	CauseJobExcluded     Cause = "job-excluded"
	CauseNotIncluded     Cause = "not-included"
	CauseVirtualFunction Cause = "virtual-function"
	CauseOtherNetwork    Cause = "other-network"
	CauseOtherFabric     Cause = "other-fabric"
	// CauseUnfit means that the port can carry no job; topology.Node.WhyUnfit says why.
	CauseUnfit Cause = "unfit"
	// CauseSideFabric means that its fabric has at most half the bandwidth of the job's, as one for storage has.
	CauseSideFabric Cause = "side-fabric"
	// CauseOtherPlane means that every host has its plane, but the job's ranks are kept to others.
	CauseOtherPlane Cause = "other-plane"
	// CauseSlow means that it has at most a quarter of the speed of the node's best port.
	CauseSlow Cause = "slow"
)

// The causes that decide between usable ports for one rank.
const (
	CauseChosen Cause = "chosen"
	// CauseNotNearest and CauseOffSocket mean that the policy forbade the port.
	CauseNotNearest Cause = "not-nearest"
	CauseOffSocket  Cause = "off-socket"
	// CauseFarther means that the port was allowed but a nearer one did as well.
	CauseFarther Cause = "farther"
	// CauseFarFromGPU means that another card is nearer the rank's GPU.
	CauseFarFromGPU      Cause = "far-from-gpu"
	CauseUnknownLocality Cause = "unknown-locality"
	// CauseLoad means that it is no farther, but it or its card carries more. CauseTie means that neither does.
	CauseLoad Cause = "load"
	CauseTie  Cause = "tie"
)

// Reason returns the broad answer that the cause belongs to.
func (c Cause) Reason() Reason {
	switch c {
	case CauseChosen:
		return Chosen
	case CauseNotNearest, CauseOffSocket, CauseFarther, CauseFarFromGPU:
		return TooFar
	case CauseLoad:
		return Busier
	case CauseTie, CauseSlow:
		return NoBetter
	case CauseDown:
		return Down
	case CauseDrained:
		return Drained
	case CauseSiteExcluded, CauseJobExcluded, CauseNotIncluded, CauseVirtualFunction, CauseUnfit:
		return Excluded
	case CauseOtherNetwork, CauseOtherFabric, CauseSideFabric, CauseOtherPlane:
		return OtherFabric
	case CauseUnknownLocality:
		return UnknownLocality
	}
	return Reason(c)
}
