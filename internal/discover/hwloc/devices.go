package hwloc

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// maxSiblings bounds the interfaces and GPU names kept for one PCI function.
const maxSiblings = 64

// osDevices is what the operating system has on one PCI function.
type osDevices struct {
	rdma    []topology.RDMADevice
	netdevs []topology.Netdev
	others  []string
}

// readIO reads an I/O object. above holds the locality, bridges and link that it inherits.
func (p *parser) readIO(object element, above topology.Function) {
	switch string(p.attribute(object, "type")) {
	case "Bridge":
		above.Bridges = append(slices.Clip(above.Bridges), p.bridgeName(object))
		above.Link = above.Link.Narrower(p.link(object))
		for child := range p.children {
			if string(child.name) == "object" {
				p.readIO(child, above)
			}
		}
	case "PCIDev":
		p.readFunction(object, above)
	case "OSDev":
		var found osDevices
		p.readOSDevice(object, &found)
		above.Link = topology.UnknownSpeed
		p.addRDMA(above, found)
	}
}

// bridgeName names a bridge as sysfs does.
func (p *parser) bridgeName(bridge element) string {
	if address := p.attribute(bridge, "pci_busid"); address != nil {
		return strings.ToLower(string(address))
	}
	// A host bridge has only its range of buses, such as 0000:[40-4f].
	domain, buses, _ := bytes.Cut(p.attribute(bridge, "bridge_pci"), []byte(":["))
	first, _, _ := bytes.Cut(buses, []byte("-"))
	return "pci" + string(domain) + ":" + string(first)
}

func (p *parser) link(object element) topology.Speed {
	return topology.LinkSpeed(8 * decimal(p.attribute(object, "pci_link_speed")))
}

func (p *parser) readFunction(object element, above topology.Function) {
	function := above
	readPCIType(p.attribute(object, "pci_type"), &function)
	p.inventory.Slingshot = p.inventory.Slingshot || topology.IsSlingshot(function.Vendor, function.Product)
	function.PCI = strings.ToLower(string(bytes.TrimSpace(p.attribute(object, "pci_busid"))))
	// A bridge alone says only how fast the card is not.
	if function.Link = p.link(object); function.Link.Known() {
		function.Link = function.Link.Narrower(above.Link)
	}
	var found osDevices
	p.readOSDevices(&found)
	p.addRDMA(function, found)
	if topology.MayBeGPU(function.Class) {
		p.inventory.Displays = append(p.inventory.Displays, topology.Display{Function: function, Names: found.others})
		p.limit("GPUs", len(p.inventory.Displays), topology.MaxGPUs)
	}
}

// readPCIType reads the IDs in "0207 [15b3:1017] [15b3:0007] 00".
func readPCIType(value []byte, function *topology.Function) {
	var subsystemVendor uint16
	ids := []*uint16{&function.Class, &function.Vendor, &function.Product, &subsystemVendor, &function.Subsystem}
	fields := bytes.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("[:] \t\r\n", r) })
	for i, digits := range fields[:min(len(fields), len(ids))] {
		id, _ := number(digits, 16)
		*ids[i] = uint16(id)
	}
}

func (p *parser) addRDMA(function topology.Function, found osDevices) {
	for _, device := range found.rdma {
		device.Function, device.Netdevs = function, found.netdevs
		p.inventory.Devices = append(p.inventory.Devices, device)
	}
}

func (p *parser) readOSDevices(found *osDevices) {
	for child := range p.children {
		if string(child.name) == "object" && string(p.attribute(child, "type")) == "OSDev" {
			p.readOSDevice(child, found)
		}
	}
}

func (p *parser) readOSDevice(object element, found *osDevices) {
	kind, _ := number(p.attribute(object, "osdev_type"), 10)
	isRDMA, isNetwork := kind == 3, kind == 2
	if p.osdevMask {
		isRDMA, isNetwork = kind&32 != 0, kind&16 != 0
	}
	name := string(bytes.TrimSpace(p.attribute(object, "name")))
	switch {
	case isRDMA:
		found.rdma = append(found.rdma, p.readRDMADevice(name))
	case isNetwork && len(found.netdevs) < maxSiblings:
		found.netdevs = append(found.netdevs, p.readNetdev(name))
	case !isNetwork && len(found.others) < maxSiblings:
		found.others = append(found.others, name)
	}
}

// infos yields the name and value of each <info> in the current element.
func (p *parser) infos(yield func(name, value []byte) bool) {
	for child := range p.children {
		if string(child.name) == "info" && !yield(p.attribute(child, "name"), bytes.TrimSpace(p.attribute(child, "value"))) {
			return
		}
	}
}

func (p *parser) readNetdev(name string) topology.Netdev {
	netdev := topology.Netdev{Name: name}
	for key, value := range p.infos {
		switch string(key) {
		case "Address":
			netdev.Address = string(value)
		case "Port":
			netdev.Port, _ = number(value, 10)
		}
	}
	return netdev
}

// readRDMADevice gathers infos such as Port1State and Port2GID0, which are all that tells of ports.
func (p *parser) readRDMADevice(name string) topology.RDMADevice {
	device := topology.RDMADevice{Name: name}
	var ports []topology.PortFacts
	positions := map[int]int{}
	for key, value := range p.infos {
		if string(key) == "SysImageGUID" {
			device.SystemImageGUID = string(value)
		}
		numbered, isPort := bytes.CutPrefix(key, []byte("Port"))
		field := bytes.TrimLeft(numbered, "0123456789")
		portNumber, _ := number(numbered[:len(numbered)-len(field)], 10)
		if !isPort || portNumber == 0 {
			continue
		}
		i, known := positions[portNumber]
		if !known {
			i, positions[portNumber] = len(ports), len(ports)
			ports = append(ports, topology.PortFacts{Number: portNumber})
			p.limit("ports", p.ports+len(ports), topology.MaxPorts)
		}
		switch port := &ports[i]; string(field) {
		case "State":
			state, _ := number(value, 10)
			port.State = topology.StateNumbered(state)
		case "LID":
			lid, stated := number(value, 0)
			port.LID, port.LIDStated = uint32(lid), stated
		default:
			if gid := string(value); bytes.HasPrefix(field, []byte("GID")) && topology.GIDIsSet(gid) {
				// An export has no routes, so a port with an address may reach any subnet.
				port.GID, port.Routed = cmp.Or(port.GID, gid), port.Routed || topology.IPOfGID(gid).IsValid()
			}
		}
	}
	p.ports += max(1, len(ports))
	p.limit("ports", p.ports, topology.MaxPorts)
	device.Ports = ports
	return device
}

// markEmptyGIDTables relies on hwloc listing every GID that is set. A file without any has had them removed.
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
