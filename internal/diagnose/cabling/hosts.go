package cabling

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// maxModels bounds the builds that each is compared with, for a cluster whose hosts all differ.
const maxModels = 32

// gatherHosts gives each port its host and its rail: by GUID from the known hosts, or else by its description.
func gatherHosts(ports []*Port, known []topology.Host) (hosts []*Host) {
	slots := slotsByGUID(known)
	var names topology.HostIndex[string]
	for _, host := range known {
		names.Add(host.Name, host.Name)
	}
	var portsOf lists.Groups[string, *Port]
	for _, port := range ports {
		adapter := port.Ends[0]
		host, device := adapter.Adapter()
		if found := names.Find(host); len(found) == 1 {
			host = found[0]
		}
		port.Name, port.rail = portName(cmp.Or(device, "adapter"), adapter.Port), portName(cmp.Or(ibdiag.KernelName(device), "adapter"), adapter.Port)
		claims := slots[adapter.GUID.String()]
		if len(claims) > 1 {
			// One host's export was copied for others.
			claims = lists.Where(claims, func(s slot) bool { return s.host == host })
		}
		if len(claims) == 1 {
			host, port.Name, port.rail = claims[0].host, claims[0].name, claims[0].rail
		}
		portsOf.Add(host, port)
	}
	for name, own := range portsOf.All() {
		slices.SortFunc(own, func(a, b *Port) int { return hostlist.Compare(a.rail, b.rail) })
		// Machines that were installed from one image may all have its name.
		if name == "" || len(slices.Compact(lists.Map(own, railOf))) < len(own) {
			for _, port := range own {
				port.Name, port.rail = "the adapter "+port.Ends[0].GUID.String(), ""
			}
			continue
		}
		host := &Host{Name: name, Ports: own}
		for _, port := range own {
			port.host = host
		}
		hosts = append(hosts, host)
	}
	slices.SortFunc(hosts, func(a, b *Host) int { return hostlist.Compare(a.Name, b.Name) })
	return hosts
}

func portName(device string, number int) string {
	if number == 1 {
		return device
	}
	return device + ":" + strconv.Itoa(number)
}

type slot struct{ host, name, rail string }

// slotsByGUID names each rail after the device that most hosts have in its PCI slot.
// So the rails stay right on a host that numbers its devices otherwise, or has lost one.
func slotsByGUID(known []topology.Host) map[string][]slot {
	slots := map[string][]slot{}
	var models [][]topology.PortRef
	for _, like := range lists.LargestFirst(known, func(h topology.Host) string {
		var layout []byte
		for _, port := range h.Topology.Ports() {
			layout = fmt.Appendln(layout, port.PCI, port.Name())
		}
		return string(layout)
	}) {
		own := lists.Where(like[0].Topology.Ports(), func(p topology.PortRef) bool { return p.Unfit == "" })
		inSlot := func(model []topology.PortRef, p topology.PortRef) int {
			return slices.IndexFunc(model, func(q topology.PortRef) bool {
				return q.PCI == p.PCI && q.Number == p.Number && (p.PCI != "" || q.Device == p.Device)
			})
		}
		model := own
		if at := slices.IndexFunc(models, func(model []topology.PortRef) bool {
			return !slices.ContainsFunc(own, func(p topology.PortRef) bool { return inSlot(model, p) < 0 })
		}); at >= 0 {
			model = models[at]
		} else if len(models) < maxModels {
			models = append(models, own)
		}
		for _, port := range own {
			name, rail := portName(port.Device, port.Number), portName(model[inSlot(model, port)].Device, port.Number)
			if port.PCI != "" {
				name += " (" + port.PCI + ")"
			}
			for _, host := range like {
				guid := host.AddressOf(port).GUID
				slots[guid] = append(slots[guid], slot{host.Name, name, rail})
			}
		}
	}
	return slots
}

func (h *Host) rails() []string { return lists.Map(h.Ports, railOf) }

// family is a host's name without its numbers, which gpu01 shares with gpu17 and not with login1.
func (h *Host) family() string {
	if h == nil {
		return ""
	}
	return strings.Join(strings.FieldsFunc(h.Name, unicode.IsDigit), "")
}

// familiesOf splits hosts by family, as storage servers may have the compute nodes' device names and be cabled in their
// own way. That needs most hosts to share a leaf with several of their family, which names such as gpu-3fa2 do not.
func familiesOf(hosts []*Host) [][]*Host {
	const fewestToCompare = 5
	type familyOn struct {
		family string
		leaf   ibdiag.GUID
	}
	inCompany := 0
	for _, together := range lists.GroupBy(hosts, func(h *Host) familyOn { return familyOn{h.family(), leafOf(h.Ports[0])} }).All() {
		if len(together) >= fewestToCompare {
			inCompany += len(together)
		}
	}
	if 5*inCompany < 3*len(hosts) { // under 60%
		return [][]*Host{hosts}
	}
	return lists.LargestFirst(hosts, (*Host).family)
}

// buildsOf groups a family's hosts by their rails, and reports those that lack a rail of a far commoner build.
func (r *Report) buildsOf(family []*Host, onLeaf map[ibdiag.GUID][]*Port) (builds []*Build) {
	for _, like := range lists.LargestFirst(family, func(h *Host) string { return strings.Join(h.rails(), " ") }) {
		own := &Build{Rails: like[0].rails()}
		fuller := lists.Where(builds[:min(len(builds), maxModels)], func(b *Build) bool {
			return len(b.Hosts) >= 2*len(like) && !slices.ContainsFunc(own.Rails, func(rail string) bool { return !slices.Contains(b.Rails, rail) })
		})
		for _, host := range like {
			host.build = own
			neighbours := onLeaf[leafOf(host.Ports[0])]
			if at := slices.IndexFunc(fuller, func(b *Build) bool { return host.belongsTo(b, neighbours) }); at >= 0 {
				host.build = fuller[at]
				r.reportMissingRails(host, neighbours, onLeaf)
			}
			host.build.Hosts = append(host.build.Hosts, host)
		}
		if own.Hosts != nil {
			builds = append(builds, own)
		}
	}
	return builds
}

// belongsTo tells a host that has lost rails from another kind of host, such as a login node with one port:
// it has most of the build's rails, or most of its family on its leaf are of the build.
func (h *Host) belongsTo(build *Build, neighbours []*Port) bool {
	family := lists.Where(neighbours, func(p *Port) bool { return p.host.family() == h.family() && p.host != nil })
	whole := lists.Where(family, func(p *Port) bool { return p.host.build == build && len(p.host.Ports) == len(build.Rails) })
	return 2*len(h.Ports) > len(build.Rails) || 2*len(whole) > len(family)
}

func (r *Report) reportMissingRails(host *Host, neighbours []*Port, onLeaf map[ibdiag.GUID][]*Port) {
	for _, rail := range host.build.Rails {
		if host.On(rail) != nil {
			continue
		}
		// The port may be there without a name, on the leaf where the neighbours have that rail.
		if slices.ContainsFunc(neighbours, func(p *Port) bool {
			return p.host != nil && p.host.On(rail) != nil && slices.ContainsFunc(onLeaf[leafOf(p.host.On(rail))], func(q *Port) bool {
				return q.host == nil && q.Leaf().Port == host.Ports[0].Leaf().Port
			})
		}) {
			continue
		}
		r.Findings = append(r.Findings, Finding{
			MissingRail, host.Name, fmt.Sprintf("There is no link on the rail of %s, which like hosts have.", host.build.RailName(rail)),
			"Check the port with 'railyard doctor' on the host, then its cable and its leaf switch.",
		})
	}
}

// RailName returns what the build's first host calls a rail.
func (b *Build) RailName(rail string) string { return b.Hosts[0].On(rail).Name }
