package hwloc

import (
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// nodeset holds NUMA node IDs.
type nodeset = cpuset.Set

func (p *parser) readRoot(root element) {
	if p.hasRoot {
		p.malformed("<topology> holds a second machine")
	}
	p.hasRoot = true
	inventory := &p.inventory
	inventory.CPUs = p.bitmap(root, "cpuset")
	inventory.Allowed = inventory.CPUs
	for _, key := range []string{"allowed_cpuset", "online_cpuset"} {
		if p.attribute(root, key) != nil {
			inventory.Allowed = inventory.Allowed.Intersect(p.bitmap(root, key))
		}
	}
	if inventory.CPUs.IsEmpty() {
		p.fail(fault.BadInput.Errorf("the topology's machine has no CPUs; %s", exportAgain))
	}
	p.readInside(&holder{element: root}, false)
}

// holder is an object with CPUs or memory. Its locality is decoded only for I/O inside it, and once.
type holder struct {
	element
	decoded     bool
	cpus, nodes cpuset.Set
}

func (p *parser) localityOf(h *holder) topology.Function {
	if !h.decoded {
		h.decoded, h.cpus, h.nodes = true, p.bitmap(h.element, "cpuset"), p.bitmap(h.element, "nodeset")
	}
	return topology.Function{CPUs: h.cpus, Nodes: h.nodes}
}

// readInside reads the children of the current object, which are local to parent.
func (p *parser) readInside(parent *holder, inCore bool) {
	for child := range p.children {
		switch string(child.name) {
		case "object":
			p.readObject(child, parent, inCore)
		case "distances":
			p.readOldMatrix(child)
		case "info":
			if p.inventory.Hostname == "" {
				p.readMachineInfo(child)
			}
		}
	}
}

func (p *parser) readObject(object element, parent *holder, inCore bool) {
	inventory := &p.inventory
	switch kind := p.attribute(object, "type"); string(kind) {
	case "Bridge", "PCIDev", "OSDev":
		inventory.IOUnknown = false
		p.readIO(object, p.localityOf(parent))
		return
	case "Package", "Socket":
		p.addCPUs(&inventory.Sockets, object, "sockets", topology.MaxSockets)
		p.socketNodes = append(p.socketNodes, p.bitmap(object, "nodeset"))
	case "NUMANode":
		p.addNUMANode(object)
	case "Cache", "L3Cache":
		const instructions = "2"
		if string(kind) == "L3Cache" || string(p.attribute(object, "depth")) == "3" && string(p.attribute(object, "cache_type")) != instructions {
			p.addCPUs(&inventory.L3Caches, object, "L3 caches", cpuset.MaxCPUs)
		}
	case "Core", "PU":
		if !inCore {
			p.addCPUs(&inventory.Cores, object, "cores", cpuset.MaxCPUs)
		}
		inCore = true
	case "Misc":
		// Users insert these as notes, and they have no locality of their own.
		p.readInside(parent, inCore)
		return
	}
	p.readInside(&holder{element: object}, inCore)
}

func (p *parser) addCPUs(level *[]cpuset.Set, object element, things string, limit int) {
	*level = append(*level, p.bitmap(object, "cpuset"))
	p.limit(things, len(*level), limit)
}

func (p *parser) addNUMANode(object element) {
	id, stated := number(p.attribute(object, "os_index"), 10)
	if !stated {
		id = p.bitmap(object, "nodeset").First()
	}
	if id < 0 {
		p.malformed("a NUMA node has no os_index")
	}
	p.inventory.NUMA = append(p.inventory.NUMA, topology.NUMANode{ID: id, CPUs: p.bitmap(object, "cpuset")})
	p.limit("NUMA nodes", len(p.inventory.NUMA), topology.MaxNUMANodes)
}

func (p *parser) limit(things string, count, limit int) {
	if err := topology.CheckCount(things, count, limit); err != nil {
		p.fail(err)
	}
}
