// Package fabric works out which ports reach each other, and says on what evidence.
// The planner, the hooks, doctor and node diff all ask it.
//
// Survey takes four steps:
//  1. It splits the rails that were seen with the same LID (lids.go).
//  2. It sorts all ports into subnets by what the hardware and the fabric itself say (subnets.go, proof.go).
//  3. It finds the ports that are on another subnet than their rail on like hosts (miscabled.go).
//  4. It applies the site file's names, which split subnets or join routed ones (names.go).
//
// Ports that nothing sets apart end up on one fabric. Between tells whether that is proven.
package fabric

import (
	"fmt"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Hosts is the hosts that share one topology.
type Hosts struct {
	Node  *topology.Node
	Names []string
}

// GroupHosts gathers the hosts that share a topology, in order of the first of each.
func GroupHosts(hosts []topology.Host) []Hosts {
	var groups []Hosts
	positions := map[*topology.Node]int{}
	for _, host := range hosts {
		at, seen := positions[host.Topology]
		if !seen {
			at, positions[host.Topology] = len(groups), len(groups)
			groups = append(groups, Hosts{Node: host.Topology})
		}
		groups[at].Names = append(groups[at].Names, host.Name)
	}
	return groups
}

// Port is a position in Node.Ports, on all the surveyed hosts that have that topology.
type Port struct {
	Node  *topology.Node
	Index int
}

// Map holds the fabric of each live port of some hosts.
type Map struct {
	hosts  []*surveyedHosts
	byNode map[*topology.Node]*surveyedHosts
	// Miscabled lists the ports that are on another subnet than their rail on like hosts.
	Miscabled []Miscabled
}

type surveyedHosts struct {
	Hosts
	ports []surveyedPort
}

func (h *surveyedHosts) count() int { return max(len(h.Names), 1) }

type surveyedPort struct {
	topology.PortRef
	rail int
	// signs is what the hardware says of the port's fabric.
	signs topology.Fabric
	// repeatsLIDs is set if two hosts have the same LID on its rail, and so are on different fabrics.
	repeatsLIDs bool
	// subnet is nil for a port that is dead or unfit, or whose rail is on different fabrics on different hosts.
	subnet *subnet
	// name is the site file's name for its fabric, unless the hardware contradicts that.
	name   string
	fabric topology.Fabric
}

// Survey maps the fabrics of the hosts. Each topology may stand only once.
func Survey(hosts []Hosts) *Map {
	m := &Map{byNode: make(map[*topology.Node]*surveyedHosts, len(hosts))}
	for _, like := range hosts {
		ports := like.Node.Ports()
		h := &surveyedHosts{Hosts: like, ports: make([]surveyedPort, len(ports))}
		for p, rail := range topology.Rails(ports) {
			h.ports[p] = surveyedPort{PortRef: ports[p], rail: rail, signs: ports[p].Fabric, name: ports[p].Fabric.Name}
			h.ports[p].signs.Name = ""
		}
		m.hosts, m.byNode[like.Node] = append(m.hosts, h), h
	}
	m.splitRepeatedLIDs()
	m.findSubnets()
	m.findMiscabled()
	m.applyNames()
	return m
}

func (m *Map) port(p Port) *surveyedPort { return &m.byNode[p.Node].ports[p.Index] }

// Of returns a value that is equal for the ports that are taken to reach each other. ok is false
// for a port that is dead or unfit, or whose rail is on different fabrics on different hosts.
func (m *Map) Of(p Port) (fabric topology.Fabric, ok bool) {
	port := m.port(p)
	return port.fabric, port.subnet != nil
}

// Proven reports whether there is proof that the port reaches the other proven ports of its fabric.
func (m *Map) Proven(p Port) bool {
	port := m.port(p)
	return port.subnet != nil && (port.name != "" || proofOf(port.signs, port.subnet.signs) != "")
}

// Relation says whether two ports reach each other.
type Relation string

// The relations.
const (
	Together Relation = "together"
	Apart    Relation = "apart"
	Unknown  Relation = "unknown"
)

// Between says whether two live ports reach each other. evidence is a clause that can follow "as".
func (m *Map) Between(p, q Port) (relation Relation, evidence string) {
	a, b := m.port(p), m.port(q)
	switch {
	case a.repeatsLIDs && !isAnswered(a.signs):
		return Apart, fmt.Sprintf("two hosts have the same LID on the rail of %s, and one fabric never gives a LID twice", a.Name())
	case a.subnet == nil || b.subnet == nil:
		return Unknown, "one of them is not in service"
	case a.name != "" && a.name == b.name:
		return Together, fmt.Sprintf("the site file puts both on %q", a.name)
	case a.fabric == b.fabric && proofOf(a.signs, b.signs) != "":
		return Together, proofOf(a.signs, b.signs)
	case a.fabric == b.fabric:
		return Unknown, "nothing sets them apart, and nothing proves that they are connected"
	case a.name != "" && b.name != "":
		return Apart, fmt.Sprintf("the site file puts %s on %q and %s on %q", a.Name(), a.name, b.Name(), b.name)
	case a.subnet == b.subnet:
		return Unknown, "the site file splits their subnet, and does not name the fabric of both"
	}
	return Apart, whyApart(a, b)
}

func whyApart(a, b *surveyedPort) string {
	x, y := a.subnet.signs, b.subnet.signs
	switch {
	case x.Network != y.Network:
		return fmt.Sprintf("%s is %s and %s is %s", a.Name(), x.Network.Title(), b.Name(), y.Network.Title())
	case knownToDiffer(x.SubnetPrefix, y.SubnetPrefix):
		return fmt.Sprintf("%s has the subnet prefix %s and %s has %s", a.Name(), x.SubnetPrefix, b.Name(), y.SubnetPrefix)
	case knownToDiffer(x.Dump, y.Dump):
		return fmt.Sprintf("%s is in the dump %s and %s in %s, and no cable joins the two", a.Name(), x.Dump, b.Name(), y.Dump)
	case !SharePartition(x, y):
		return fmt.Sprintf("%s has the partition keys %s and %s has %s", a.Name(), a.signs.Partitions, b.Name(), b.signs.Partitions)
	case knownToDiffer(x.ManagerGUID, y.ManagerGUID) && !a.repeatsLIDs && !b.repeatsLIDs:
		return fmt.Sprintf("%s has the subnet manager %s and %s has %s, and one host sees both at once", a.Name(), x.ManagerGUID, b.Name(), y.ManagerGUID)
	case x.SameLIDAs != y.SameLIDAs || a.repeatsLIDs || b.repeatsLIDs:
		return "the same LID stands twice among these rails, and one fabric never gives a LID twice"
	case x.Network.IsEthernet():
		if !x.IPSubnet.IsValid() {
			a, b, x = b, a, y
		}
		return fmt.Sprintf("%s has no route beyond %s, which %s is not on", a.Name(), x.IPSubnet, b.Name())
	}
	return fmt.Sprintf("%s has its subnet manager at LID %d and %s at LID %d, and one host sees both at once", a.Name(), x.ManagerLID, b.Name(), y.ManagerLID)
}

// LookAlike reports whether two live ports are on different fabrics that have the same subnet prefix or IP subnet.
func (m *Map) LookAlike(p, q Port) bool {
	switch a, b := m.port(p), m.port(q); {
	case a.subnet == nil || b.subnet == nil || a.fabric == b.fabric:
		return false
	case a.signs.Network.IsEthernet():
		return a.signs.IPSubnet.IsValid() && a.signs.IPSubnet == b.signs.IPSubnet
	default:
		return a.signs.Network == b.signs.Network && !knownToDiffer(a.signs.SubnetPrefix, b.signs.SubnetPrefix)
	}
}

// knownToDiffer takes the zero value for unknown.
func knownToDiffer[T comparable](a, b T) bool {
	var unknown T
	return a != unknown && b != unknown && a != b
}
