// Package cabling joins a fabric's cables to its hosts, and finds the cables that differ from those of like hosts:
// swapped, on another fabric, missing or slow. There is no plan of the cabling but what most hosts have.
package cabling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Defect says what is wrong with a cable.
type Defect string

// The defects, the gravest first.
const (
	Miscabled   Defect = "miscabled"
	OtherFabric Defect = "other-fabric"
	MissingRail Defect = "missing-rail"
	SlowLink    Defect = "slow-link"
)

// IsWrongCable tells a cable in the wrong port from one that is missing or slow.
func (d Defect) IsWrongCable() bool { return d == Miscabled || d == OtherFabric }

// Finding is one fault. Host is empty for a link between switches, and for an adapter that names no host.
type Finding struct {
	ID     Defect `json:"id"`
	Host   string `json:"host"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
}

// Report is what Check found.
type Report struct {
	Fabrics  []*Fabric `json:"fabrics"`
	Findings []Finding `json:"findings"`
	// Builds holds every host that has a name.
	Builds []*Build `json:"-"`
}

// Fabric sums up one fabric.
type Fabric struct {
	Name     string `json:"name"`
	Switches int    `json:"switches"`
	// Ports counts the adapters' ports. Unnamed counts those of them that name no host and are not a switch's own.
	Ports   int `json:"ports"`
	Unnamed int `json:"unnamed_ports"`
	Hosts   int `json:"hosts"`
	// ByRail is set if some hosts' rails have leaves of their own. Only then can cables be swapped within the fabric.
	ByRail bool   `json:"cabled_by_rail"`
	Rails  []Rail `json:"rails"`

	// trunks holds the cables between switches.
	trunks []*ibdiag.Cable
	// ports holds those that may be hosts'.
	ports []*Port
}

// Rail sums up the ports that have one name on a fabric.
type Rail struct {
	Name   string `json:"name"`
	Hosts  int    `json:"hosts"`
	Leaves int    `json:"leaves"`
	// Link is the commonest.
	Link string `json:"link"`
}

// Build is like hosts: they have the same rails, or lack some by a fault.
type Build struct {
	Rails []string
	Hosts []*Host
}

// Host is a host's cables, in the order of their rails.
type Host struct {
	Name  string
	Ports []*Port
	build *Build
}

// On returns the host's port on a rail, or nil.
func (h *Host) On(rail string) *Port {
	if at := slices.IndexFunc(h.Ports, func(p *Port) bool { return p.rail == rail }); at >= 0 {
		return h.Ports[at]
	}
	return nil
}

// Port is an adapter's port with its cable.
type Port struct {
	*ibdiag.Cable
	// Name is the host's own for the port. rail is the same on like hosts, whatever they call it.
	Name, rail string
	// Fault is empty for a sound cable.
	Fault  Defect
	host   *Host
	fabric *Fabric
}

// Leaf is the far end of the port's cable.
func (p *Port) Leaf() ibdiag.End { return p.Ends[1] }

func socket(e ibdiag.End) string { return fmt.Sprintf("%s port %d", e.SwitchName(), e.Port) }

// Check examines the fabrics. known holds any hosts whose topologies and addresses are at hand.
func Check(fabrics []ibdiag.Fabric, known []topology.Host) *Report {
	r := &Report{Fabrics: []*Fabric{}, Findings: []Finding{}}
	ports := slices.Concat(lists.Map(fabrics, r.addFabric)...)
	onLeaf := maps.Collect(lists.GroupBy(ports, leafOf).All())
	for _, family := range familiesOf(gatherHosts(ports, known)) {
		r.Builds = append(r.Builds, r.buildsOf(family, onLeaf)...)
	}
	for _, build := range r.Builds {
		r.findWrongCables(build)
	}
	r.findSlowPorts(ports, onLeaf)
	for _, fabric := range r.Fabrics {
		r.findSlowTrunks(fabric.trunks)
		fabric.sumUp()
	}
	order := []Defect{Miscabled, OtherFabric, MissingRail, SlowLink}
	slices.SortFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(order, a.ID)-slices.Index(order, b.ID), hostlist.Compare(a.Host, b.Host), hostlist.Compare(a.Detail, b.Detail))
	})
	return r
}

// HasWrongCable reports whether some cable is in the wrong port.
func (r *Report) HasWrongCable() bool { return len(r.Findings) > 0 && r.Findings[0].ID.IsWrongCable() }

// addFabric returns the ports that may be hosts'.
func (r *Report) addFabric(found ibdiag.Fabric) []*Port {
	fabric, seen := &Fabric{Name: found.Name, Rails: []Rail{}}, map[ibdiag.GUID]bool{}
	r.Fabrics = append(r.Fabrics, fabric)
	for c := range found.Cables {
		cable := &found.Cables[c]
		if cable.Ends[0].IsSwitch {
			fabric.trunks = append(fabric.trunks, cable)
		}
		for e, end := range cable.Ends {
			switch {
			case seen[end.GUID]:
			case end.IsSwitch:
				fabric.Switches++
			case end.IsAggregationNode():
				fabric.Ports++
			default:
				fabric.Ports++
				port := &Port{Cable: cable, fabric: fabric}
				if e == 1 { // Two adapters are cabled back to back.
					port.Cable = &ibdiag.Cable{Ends: [2]ibdiag.End{end, cable.Ends[0]}, Link: cable.Link, Rate: cable.Rate}
				}
				fabric.ports = append(fabric.ports, port)
			}
			seen[end.GUID] = true
		}
	}
	return fabric.ports
}

func (f *Fabric) sumUp() {
	named := lists.Where(f.ports, func(p *Port) bool { return p.host != nil })
	f.Unnamed, f.Hosts = len(f.ports)-len(named), lists.GroupBy(named, hostOf).Len()
	for _, like := range lists.GroupBy(named, railOf).All() {
		f.Rails = append(f.Rails, Rail{
			Name: lists.Commonest(like, func(p *Port) string { return p.Name }), Hosts: len(like),
			Leaves: lists.GroupBy(like, leafOf).Len(), Link: lists.Commonest(like, func(p *Port) string { return p.Link }),
		})
	}
	slices.SortFunc(f.Rails, func(a, b Rail) int { return hostlist.Compare(a.Name, b.Name) })
}

func hostOf(p *Port) *Host       { return p.host }
func fabricOf(p *Port) *Fabric   { return p.fabric }
func railOf(p *Port) string      { return p.rail }
func leafOf(p *Port) ibdiag.GUID { return p.Leaf().GUID }
