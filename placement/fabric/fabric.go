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
	"iter"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Map holds the fabric of each port of some hosts.
type Map struct {
	// Nodes holds the ports of each topology that has any, in the order of their first hosts.
	Nodes  [][]*Port
	byNode map[*topology.Node][]*Port
	// Miscabled lists the ports that are on another subnet than their rail on like hosts.
	Miscabled []*Port
}

// Port is one port of all the hosts that share a topology.
type Port struct {
	topology.PortRef
	Node  *topology.Node
	Hosts []string
	// On is equal for the ports that are taken to reach each other. It is zero for a
	// port that is dead or unfit, or whose rail is on different fabrics on different hosts.
	On topology.Fabric
	// Miscabling is nil for a port that is cabled as on like hosts.
	Miscabling *Miscabling

	rail int
	// signs is what the hardware says of the port's fabric.
	signs topology.Fabric
	// repeatsLIDs is set if two hosts have the same LID on its rail, and so are on different fabrics.
	repeatsLIDs bool
	// subnet is nil where On is zero.
	subnet *subnet
	// name is the site file's name for its fabric, unless the hardware contradicts that.
	name string
}

func (p *Port) hostCount() int { return max(len(p.Hosts), 1) }

// Survey maps the fabrics of the hosts.
func Survey(hosts []topology.Host) *Map {
	var names lists.Groups[*topology.Node, string]
	for _, host := range hosts {
		names.Add(host.Topology, host.Name)
	}
	return SurveyNodes(names.All())
}

// SurveyNodes is Survey for hosts that are already grouped: each topology once, with the names of its hosts.
func SurveyNodes(hosts iter.Seq2[*topology.Node, []string]) *Map {
	m := &Map{byNode: map[*topology.Node][]*Port{}}
	for node, names := range hosts {
		refs := node.Ports()
		if len(refs) == 0 {
			continue
		}
		ports := make([]*Port, len(refs))
		for p, rail := range topology.Rails(refs) {
			ports[p] = &Port{PortRef: refs[p], Node: node, Hosts: names, rail: rail, signs: refs[p].Fabric, name: refs[p].Fabric.Name}
			ports[p].signs.Name = ""
		}
		m.Nodes, m.byNode[node] = append(m.Nodes, ports), ports
	}
	all := slices.Concat(m.Nodes...)
	m.splitRepeatedLIDs(all)
	findSubnets(all)
	m.findMiscabled()
	applyNames(lists.Where(all, (*Port).HasFabric))
	return m
}

// Of returns the ports of a surveyed topology, in the order of Node.Ports.
func (m *Map) Of(node *topology.Node) []*Port { return m.byNode[node] }

// HasFabric reports whether On is set.
func (p *Port) HasFabric() bool { return p.subnet != nil }

// Proven reports whether there is proof that the port reaches the other proven ports of its fabric.
func (p *Port) Proven() bool {
	return p.HasFabric() && (p.name != "" || proofOf(p.signs, p.subnet.signs) != "")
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
func Between(a, b *Port) (relation Relation, evidence string) {
	switch {
	case a.repeatsLIDs && !isAnswered(a.signs):
		return Apart, fmt.Sprintf("two hosts have the same LID on the rail of %s, and one fabric never gives a LID twice", a.Name())
	case !a.HasFabric() || !b.HasFabric():
		return Unknown, "one of them is not in service"
	case a.name != "" && a.name == b.name:
		return Together, fmt.Sprintf("the site file puts both on %q", a.name)
	case a.On == b.On && proofOf(a.signs, b.signs) != "":
		return Together, proofOf(a.signs, b.signs)
	case a.On == b.On:
		return Unknown, "nothing sets them apart, and nothing proves that they are connected"
	case a.name != "" && b.name != "":
		return Apart, fmt.Sprintf("the site file puts %s on %q and %s on %q", a.Name(), a.name, b.Name(), b.name)
	case a.subnet == b.subnet:
		return Unknown, "the site file splits their subnet, and does not name the fabric of both"
	}
	return Apart, whyApart(a, b)
}

func whyApart(a, b *Port) string {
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
func LookAlike(a, b *Port) bool {
	switch {
	case !a.HasFabric() || !b.HasFabric() || a.On == b.On:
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
