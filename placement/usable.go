package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// kind is a node as one job sees it, shared by all the hosts that are like it.
type kind struct {
	node  *topology.Node
	hosts []string
	ports []topology.PortRef
	// unusable and plane hold a value for each port. plane is a position in Plan.Fabrics.
	unusable []Cause
	plane    []int
}

// kindsOf returns the job's distinct nodes, and the one of each shape.
func kindsOf(mapped *mapping.Result, options Options) (kinds, ofShape []*kind) {
	byNode := map[*topology.Node]*kind{}
	for _, shape := range mapped.Shapes {
		if byNode[shape.Node] == nil {
			byNode[shape.Node] = newKind(shape.Node, options)
			kinds = append(kinds, byNode[shape.Node])
		}
		ofShape = append(ofShape, byNode[shape.Node])
	}
	for _, placed := range mapped.Hosts {
		k := ofShape[placed.Shape]
		k.hosts = append(k.hosts, placed.Host)
	}
	return kinds, ofShape
}

func newKind(node *topology.Node, options Options) *kind {
	k := &kind{node: node, ports: node.Ports()}
	k.plane = make([]int, len(k.ports))
	for _, port := range k.ports {
		k.unusable = append(k.unusable, whyUnusable(node, port, options))
	}
	return k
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
	case port.Virtual && !named && slices.ContainsFunc(port.Card.Ports, func(p topology.Port) bool { return !p.Virtual }):
		// In a virtual machine the VFs are all there is, and then they are the rails.
		return CauseVirtualFunction
	}
	return ""
}

// usable returns the positions of the ports that are still in play.
func (k *kind) usable() []int {
	var ports []int
	for p, cause := range k.unusable {
		if cause == "" {
			ports = append(ports, p)
		}
	}
	return ports
}

// drop takes the usable ports that match out of play.
func (k *kind) drop(cause Cause, matches func(port int) bool) {
	for _, p := range k.usable() {
		if matches(p) {
			k.unusable[p] = cause
		}
	}
}

func (k *kind) names() string { return hostlist.Compress(k.hosts) }

// describePorts says in a few words what is wrong with each port.
func (k *kind) describePorts() string {
	if len(k.ports) == 0 {
		return "no RDMA device"
	}
	var words []string
	for p, port := range k.ports {
		state := string(k.unusable[p].Reason())
		if k.unusable[p] == CauseDown && port.State != topology.StateUnknown {
			state = string(port.State)
		}
		words = append(words, fmt.Sprintf("%s is %s", port.Name(), state))
	}
	return strings.Join(words, ", ")
}

// checkPortsKnown refuses a job whose nodes say nothing of their ports, or that
// names a port which none has: a mistyped exclusion must not pass for a working one.
func checkPortsKnown(kinds []*kind, options Options) error {
	var devices []string
	for _, k := range kinds {
		if k.node.IOUnknown {
			return k.node.RequirePorts(k.names())
		}
		for _, port := range k.ports {
			devices = append(devices, port.Device, port.Name())
		}
	}
	for _, name := range slices.Concat(options.Include, options.Exclude) {
		if !slices.Contains(devices, name) {
			return fault.NotFound.Errorf("no host of the job has a device or port named exactly %q; %s has %s", name, kinds[0].names(), kinds[0].node.PortList())
		}
	}
	return nil
}
