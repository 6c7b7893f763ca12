package hwloc

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// maxSiblings bounds the interfaces and GPU names kept for one PCI function.
const maxSiblings = 64

// readIO reads an I/O object. above holds the locality, bridges and link that it inherits.
func (p *parser) readIO(object element, above topology.Function) {
	switch p.attribute(object, "type") {
	case "Bridge":
		above.Bridges = append(slices.Clip(above.Bridges), p.bridgeName(object))
		above.Link = above.Link.Narrower(p.link(object))
		for child := range p.children {
			p.readIO(child, above)
		}
	case "PCIDev":
		p.readOSDevices(p.function(object, above), p.children)
	case "OSDev":
		above.Link = topology.UnknownSpeed
		p.readOSDevices(above, slices.Values([]element{object}))
	}
}

// bridgeName names a bridge as sysfs does.
func (p *parser) bridgeName(bridge element) string {
	if address := p.attribute(bridge, "pci_busid"); address != "" {
		return strings.ToLower(address)
	}
	// A host bridge has only its range of buses, such as 0000:[40-4f].
	domain, buses, _ := strings.Cut(p.attribute(bridge, "bridge_pci"), ":[")
	first, _, _ := strings.Cut(buses, "-")
	return "pci" + domain + ":" + first
}

func (p *parser) link(object element) topology.Speed {
	return topology.LinkSpeed(8 * decimal(p.attribute(object, "pci_link_speed")))
}

func (p *parser) function(object element, above topology.Function) topology.Function {
	f := above
	f.PCI = strings.ToLower(p.attribute(object, "pci_busid"))
	// The type reads "0207 [15b3:1017] [15b3:0007] 00". What it lacks stays 0.
	var ids [5]uint16
	fields := strings.FieldsFunc(p.attribute(object, "pci_type"), func(r rune) bool { return r <= ' ' || r == '[' || r == ':' || r == ']' })
	for i, digits := range fields[:min(len(fields), len(ids))] {
		id, _ := number(digits, 16)
		ids[i] = uint16(id)
	}
	f.Class, f.Vendor, f.Product, f.Subsystem = ids[0], ids[1], ids[2], ids[4]
	// Where the card's own link is unknown, that of a bridge above it is only an upper bound.
	if f.Link = p.link(object); f.Link.Known() {
		f.Link = f.Link.Narrower(above.Link)
	}
	return f
}

// readOSDevices adds a PCI function to the inventory, with the devices that the operating system has on it.
func (p *parser) readOSDevices(function topology.Function, objects iter.Seq[element]) {
	var netdevs []topology.Netdev
	var otherNames []string
	first := len(p.Devices)
	for object := range objects {
		if p.attribute(object, "type") != "OSDev" {
			continue
		}
		osdevType, _ := number(p.attribute(object, "osdev_type"), 10)
		isRDMA, isNetwork := osdevType == 3, osdevType == 2
		if p.osdevMask {
			isRDMA, isNetwork = osdevType&32 != 0, osdevType&16 != 0
		}
		switch name := p.attribute(object, "name"); {
		case isRDMA:
			p.Devices = append(p.Devices, p.readRDMADevice(name))
			p.fail(p.CheckCounts())
		case isNetwork && len(netdevs) < maxSiblings:
			netdevs = append(netdevs, p.readNetdev(name))
		case !isNetwork && len(otherNames) < maxSiblings:
			otherNames = append(otherNames, name)
		}
	}
	for i := first; i < len(p.Devices); i++ {
		p.Devices[i].Function, p.Devices[i].Netdevs = function, netdevs
	}
	if topology.MayBeGPU(function.Class) {
		p.Displays = append(p.Displays, topology.Display{Function: function, Names: otherNames})
	}
	p.Slingshot = p.Slingshot || topology.IsSlingshot(function.Vendor, function.Product)
	p.fail(p.CheckCounts())
}

// infos yields the name and value of each <info> in the current element.
func (p *parser) infos(yield func(name, value string) bool) {
	for child := range p.children {
		if child.name() == "info" && !yield(p.attribute(child, "name"), p.attribute(child, "value")) {
			return
		}
	}
}

func (p *parser) readNetdev(name string) topology.Netdev {
	netdev := topology.Netdev{Name: name}
	for key, value := range p.infos {
		switch key {
		case "Address":
			netdev.Address = value
		case "Port":
			netdev.Port, _ = number(value, 10)
		}
	}
	return netdev
}

// readRDMADevice gathers infos such as Port1State and Port2GID0, which are all that tells of ports.
func (p *parser) readRDMADevice(name string) topology.RDMADevice {
	device := topology.RDMADevice{Name: name}
	ports := map[int]topology.PortFacts{}
	for key, value := range p.infos {
		if key == "SysImageGUID" {
			device.SystemImageGUID = value
		}
		numbered, isPort := strings.CutPrefix(key, "Port")
		field := strings.TrimLeft(numbered, "0123456789")
		portNumber, _ := number(numbered[:len(numbered)-len(field)], 10)
		if !isPort || portNumber == 0 {
			continue
		}
		port := ports[portNumber]
		port.Number = portNumber
		switch field {
		case "State":
			state, _ := number(value, 10)
			port.State = topology.StateNumbered(state)
		case "LID":
			lid, stated := number(value, 0)
			port.LID, port.LIDStated = uint32(lid), stated
		default:
			if strings.HasPrefix(field, "GID") && topology.GIDIsSet(value) {
				// An export has no routes, so a port with an address may reach any subnet.
				port.GID, port.Routed = cmp.Or(port.GID, value), port.Routed || topology.IPOfGID(value).IsValid()
			}
		}
		ports[portNumber] = port
		p.fail(topology.CheckCount("ports", p.ports+len(ports), topology.MaxPorts))
	}
	p.ports += len(ports)
	device.Ports = slices.SortedFunc(maps.Values(ports), func(a, b topology.PortFacts) int { return a.Number - b.Number })
	return device
}

// markEmptyGIDTables marks the ports that list no GID, as hwloc lists every one that is set.
// It marks none in a file that has no GID at all, since someone has removed them from that.
func markEmptyGIDTables(devices []topology.RDMADevice) {
	listsGIDs := slices.ContainsFunc(devices, func(device topology.RDMADevice) bool {
		return slices.ContainsFunc(device.Ports, func(port topology.PortFacts) bool { return port.GID != "" })
	})
	for _, device := range devices {
		for i := range device.Ports {
			device.Ports[i].NoGID = listsGIDs && device.Ports[i].GID == ""
		}
	}
}
