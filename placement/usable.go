package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// hostGroup is the hosts of a job that share a topology, with what the job may use of it.
type hostGroup struct {
	node  *topology.Node
	hosts []string
	ports []topology.PortRef
	// unusable and fabrics hold a value for each port.
	unusable []Cause
	fabrics  []topology.Fabric
	// planes holds the usable ports on each of Plan.Fabrics.
	planes [][]int
	speeds speeds
}

// groupHosts returns a group for each of the job's topologies, and the group of each shape.
func groupHosts(mapped *mapping.Result, options Options) (hostGroups, ofShape []*hostGroup) {
	byNode := map[*topology.Node]*hostGroup{}
	for _, shape := range mapped.Shapes {
		if byNode[shape.Node] == nil {
			byNode[shape.Node] = newHostGroup(shape.Node, options)
			hostGroups = append(hostGroups, byNode[shape.Node])
		}
		ofShape = append(ofShape, byNode[shape.Node])
	}
	for _, placed := range mapped.Hosts {
		hg := ofShape[placed.Shape]
		hg.hosts = append(hg.hosts, placed.Host)
	}
	return hostGroups, ofShape
}

func newHostGroup(node *topology.Node, options Options) *hostGroup {
	hg := &hostGroup{node: node, ports: node.Ports()}
	var inPlay []int
	for p, port := range hg.ports {
		// Drained ports are measured too, as they count towards the size of their fabric.
		if hg.unusable = append(hg.unusable, whyUnusable(node, port, options)); hg.unusable[p] == "" || hg.unusable[p] == CauseDrained {
			inPlay = append(inPlay, p)
		}
	}
	hg.measure(inPlay)
	return hg
}

// Usable returns the ports of a node that a job without options may use, on any network.
func Usable(node *topology.Node) []topology.PortRef {
	return slices.DeleteFunc(node.Ports(), func(port topology.PortRef) bool { return whyUnusable(node, port, Options{}) != "" })
}

func whyUnusable(node *topology.Node, port topology.PortRef, options Options) Cause {
	named := slices.ContainsFunc(options.Include, port.Matches)
	switch {
	case !port.Alive():
		return CauseDown
	case node.WhyUnfit(port) != "":
		return CauseUnfit
	case port.Drain != nil:
		return CauseDrained
	case port.ExcludedBy != "":
		return CauseSiteExcluded
	case slices.ContainsFunc(options.Exclude, port.Matches):
		return CauseJobExcluded
	case len(options.Include) > 0 && !named:
		return CauseNotIncluded
	case port.Virtual && !named && hasFitPhysicalFunction(node, port.Card):
		return CauseVirtualFunction
	}
	return ""
}

// hasFitPhysicalFunction is false where a card's virtual functions are the rails: in a
// virtual machine, in a container, and on a host that gives only them an IP address.
func hasFitPhysicalFunction(node *topology.Node, card *topology.Card) bool {
	for p := range card.Ports {
		if port := (topology.PortRef{Card: card, Port: &card.Ports[p]}); !port.Virtual && node.WhyUnfit(port) == "" {
			return true
		}
	}
	return false
}

// usable returns the positions of the ports that are still in play.
func (hg *hostGroup) usable() []int { return withCause(hg.unusable, "") }

// withCause returns the positions of the ports that have one of those causes.
func withCause(unusable []Cause, causes ...Cause) (ports []int) {
	for p, cause := range unusable {
		if slices.Contains(causes, cause) {
			ports = append(ports, p)
		}
	}
	return ports
}

func (hg *hostGroup) names() string { return hostlist.Compress(hg.hosts) }

func (hg *hostGroup) addLoad(load map[string]float64) {
	for p, port := range hg.ports {
		hg.speeds.ports[p].Busy = max(load[port.Name()], 0)
	}
}

// checkPortsKnown refuses a job whose nodes say nothing of their ports, or that
// names a port which none has: a mistyped exclusion must not pass for a working one.
func checkPortsKnown(hostGroups []*hostGroup, options Options) error {
	var devices []string
	for _, hg := range hostGroups {
		if hg.node.IOUnknown {
			return hg.node.RequirePorts(hg.names())
		}
		for _, port := range hg.ports {
			devices = append(devices, port.Device, port.Name())
		}
	}
	for _, name := range slices.Concat(options.Include, options.Exclude) {
		if !slices.Contains(devices, name) {
			return fault.NotFound.Errorf("no host of the job has a device or port named exactly %q; %s has %s", name, hostGroups[0].names(), hostGroups[0].node.PortList())
		}
	}
	return nil
}
