package hwloc

import "github.com/railyard-hpc/railyard/placement/topology"

func (p *parser) readMachine(machine element) {
	if !p.CPUs.IsEmpty() {
		p.malformed("<topology> holds a second machine")
	}
	p.CPUs = p.bitmap(machine, "cpuset")
	p.Allowed = p.CPUs
	for _, key := range []string{"allowed_cpuset", "online_cpuset"} {
		if p.attribute(machine, key) != "" {
			p.Allowed = p.Allowed.Intersect(p.bitmap(machine, key))
		}
	}
	p.readInside(&place{object: machine}, false)
}

// readInside reads the children of the current object. Devices among them are local to parent.
func (p *parser) readInside(parent *place, inCore bool) {
	for child := range p.children {
		switch child.name() {
		case "object":
			p.readObject(child, parent, inCore)
		case "distances":
			p.readOldMatrix(child)
		case "info":
			if p.Hostname == "" {
				p.readMachineInfo(child)
			}
		}
	}
}

// place is an object with CPUs or memory. Few hold devices, so locality is nil until the first.
type place struct {
	object   element
	locality *topology.Function
}

func (p *parser) readObject(object element, parent *place, inCore bool) {
	const instructionCache = "2"
	switch objectType := p.attribute(object, "type"); objectType {
	case "Bridge", "PCIDev", "OSDev":
		if parent.locality == nil {
			parent.locality = &topology.Function{CPUs: p.bitmap(parent.object, "cpuset"), Nodes: p.bitmap(parent.object, "nodeset")}
		}
		p.IOUnknown = false
		p.readIO(object, *parent.locality)
		return
	case "Misc":
		// Users insert these as notes, and they have no locality of their own.
		p.readInside(parent, inCore)
		return
	case "Package", "Socket":
		p.Sockets, p.socketNodes = append(p.Sockets, p.bitmap(object, "cpuset")), append(p.socketNodes, p.bitmap(object, "nodeset"))
	case "NUMANode":
		p.NUMA = append(p.NUMA, topology.NUMANode{ID: p.numaID(object), CPUs: p.bitmap(object, "cpuset")})
	case "Cache", "L3Cache":
		if objectType == "L3Cache" || p.attribute(object, "depth") == "3" && p.attribute(object, "cache_type") != instructionCache {
			p.L3Caches = append(p.L3Caches, p.bitmap(object, "cpuset"))
		}
	case "Core", "PU":
		if !inCore {
			p.Cores = append(p.Cores, p.bitmap(object, "cpuset"))
		}
		inCore = true
	}
	p.fail(p.CheckCounts())
	p.readInside(&place{object: object}, inCore)
}

func (p *parser) numaID(object element) int {
	id, stated := number(p.attribute(object, "os_index"), 10)
	if !stated {
		id = p.bitmap(object, "nodeset").First()
	}
	if id < 0 {
		p.malformed("a NUMA node has no os_index")
	}
	return id
}
