package placement

import (
	"cmp"
	"strconv"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Policy says which ports a rank may use.
type Policy string

// The policies. The zero value means Auto.
const (
	// Auto lets a rank have any port, and takes it off its socket where the job gains by that.
	Auto Policy = "auto"
	// Local keeps a rank on the ports of its sockets, if they have any.
	Local Policy = "local"
	// Nearest keeps a rank on its least distant ports.
	Nearest Policy = "nearest"
)

// DefaultRemoteFactor is what predictions take for the speed of a byte that crosses
// sockets, against one that does not, unless the job gives a factor.
const DefaultRemoteFactor = 0.7

// Job is a request for a plan. Every field but Hosts may be left zero.
type Job struct {
	Hosts   []mapping.Host
	Mapping mapping.Spec
	Options
}

// Options steer the choice of ports.
type Options struct {
	Policy Policy
	// PortsPerRank is how many ports each rank gets. Zero lets the planner choose.
	PortsPerRank int
	// MaxPortsPerRank bounds the planner's choice. Zero means no bound.
	MaxPortsPerRank int
	// RemoteFactor is from 0.01 to 1. Zero leaves it to each host's Node.RemoteFactor, and where that
	// is unknown too the plan must do well at 1, 0.7 and 0.5. A plan holds the factor that its
	// predictions are for, or zero if they are for the hosts' own.
	RemoteFactor float64
	GPUsPerRank  int
	// Include and Exclude hold exact device or device:port names.
	Include []string
	Exclude []string
}

// mostPortsPerRank is the most ports that a job may ask for each rank.
const mostPortsPerRank = 64

// ParsePolicy reads the name of a policy.
func ParsePolicy(name string) (Policy, error) {
	switch policy := Policy(name); policy {
	case Auto, Local, Nearest:
		return policy, nil
	}
	return "", fault.Invalid.Errorf("%q is not a policy; use auto, local or nearest", name)
}

// ParseRemoteFactor reads a value for Options.RemoteFactor.
func ParseRemoteFactor(text string) (float64, error) {
	if factor, err := strconv.ParseFloat(text, 64); err == nil && topology.ValidRemoteFactor(factor) {
		return factor, nil
	}
	return 0, fault.Invalid.Errorf("give a number of at least %v and at most 1, such as %v", topology.MinRemoteFactor, DefaultRemoteFactor)
}

// Validate reports what is wrong with the job's mapping and options on any hosts.
func (j Job) Validate() error {
	_, err := j.withDefaults()
	return cmp.Or(err, j.Mapping.Validate())
}

// UsesGPUs reports whether the job's ranks are to be given GPUs.
func (j Job) UsesGPUs() bool { return j.GPUsPerRank > 0 || j.Mapping.MapBy.Object == mapping.GPU }

func (o Options) predictedFactor() float64 { return cmp.Or(o.RemoteFactor, DefaultRemoteFactor) }

func (o Options) withDefaults() (Options, error) {
	o.Policy = cmp.Or(o.Policy, Auto)
	_, err := ParsePolicy(string(o.Policy))
	switch {
	case o.PortsPerRank < 0 || o.PortsPerRank > mostPortsPerRank || o.MaxPortsPerRank < 0:
		err = fault.Invalid.Errorf("a rank cannot have %d ports; ask for 1 to %d, or auto", cmp.Or(o.PortsPerRank, o.MaxPortsPerRank), mostPortsPerRank)
	case o.RemoteFactor != 0 && !topology.ValidRemoteFactor(o.RemoteFactor):
		err = fault.Invalid.Errorf("the remote factor is %v; give one from %v to 1, such as %v", o.RemoteFactor, topology.MinRemoteFactor, DefaultRemoteFactor)
	case len(o.Include)+len(o.Exclude) > topology.MaxPorts:
		err = fault.TooLarge.Errorf("the job includes and excludes more than the limit of %d names; name devices in place of their ports", topology.MaxPorts)
	case o.GPUsPerRank < 0:
		err = fault.Invalid.Errorf("a rank cannot have %d GPUs; ask for 1 or more", o.GPUsPerRank)
	}
	return o, err
}
