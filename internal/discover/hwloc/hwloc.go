// Package hwloc reads the XML that hwloc's lstopo exports, in formats 1, 2 and 3.
package hwloc

import (
	"bytes"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const exportAgain = "export it on the node with 'lstopo --of xml node.xml'"

// Parse reads an export as it was saved, with any byte-order mark. It does not
// change or keep data. The machine that it returns is valid.
func Parse(data []byte) (*topology.Machine, error) {
	p := parser{scanner: newScanner(data), Inventory: topology.Inventory{IOUnknown: true}}
	for root := range p.children {
		p.checkRoot(root)
		p.readTopology()
	}
	if !p.started {
		p.fail(fault.BadInput.Errorf("the topology is empty, or cut short before <topology>; %s", exportAgain))
	}
	if p.err != nil {
		return nil, p.err
	}
	p.finish()
	return p.Assemble()
}

// parser fills an inventory in one pass over the file.
type parser struct {
	*scanner
	topology.Inventory
	// osdevMask is set from format 3 on, where osdev_type is a bit mask.
	osdevMask bool
	// socketNodes holds the IDs of each socket's NUMA nodes.
	socketNodes []cpuset.Set
	ports       int
}

// outsideRoot says what is wrong with text before or after the root element. It returns nil for blank text,
// which includes the NUL that ends a buffer from hwloc's API, and DOS's end of file.
func outsideRoot(text []byte, after bool) error {
	switch text = bytes.Trim(text, " \t\r\n\x00\x1a"); {
	case len(text) == 0:
		return nil
	case after:
		return fault.BadInput.Errorf("the file goes on after </topology>; keep one export in each file and nothing else")
	case bytes.HasPrefix(text, []byte("Machine")), bytes.HasPrefix(text, []byte("Package")):
		return fault.BadInput.Errorf("this is lstopo's text output, not its XML; %s", exportAgain)
	case bytes.HasPrefix(text, []byte("\x1f\x8b")), bytes.HasPrefix(text, []byte("BZh")):
		return fault.BadInput.Errorf("this is a compressed file, not XML; unpack it first")
	}
	return fault.BadInput.Errorf("this is not XML: it starts with %.24q; %s", text, exportAgain)
}

func (p *parser) checkRoot(root element) {
	version := p.attribute(root, "version")
	switch major, _, _ := strings.Cut(version, "."); {
	case root.name() == "topologydiff":
		p.fail(fault.BadInput.Errorf("this is a difference between two topologies, from hwloc-diff; apply it with hwloc-patch, or %s", exportAgain))
	case root.name() != "topology":
		p.fail(fault.BadInput.Errorf("this is not an hwloc topology: the XML's root is %.40q, not \"topology\"; %s", root.name(), exportAgain))
	case major == "3":
		p.osdevMask = true
	case major != "" && major != "1" && major != "2":
		p.fail(fault.BadInput.Errorf("the XML is in hwloc's format %.20q, and railyard reads 1 to 3; export it with 'lstopo --export-xml-flags v2 --of xml node.xml'", version))
	}
}

func (p *parser) readTopology() {
	for child := range p.children {
		switch child.name() {
		case "object":
			p.readMachine(child)
		case "distances2":
			p.readMatrix(child)
		case "info":
			p.readMachineInfo(child)
		}
	}
	if p.CPUs.IsEmpty() {
		p.fail(fault.BadInput.Errorf("this is not an hwloc topology: <topology> holds no machine with CPUs; %s", exportAgain))
	}
}

func (p *parser) readMachineInfo(info element) {
	switch p.attribute(info, "name") {
	case "HostName":
		p.Hostname = p.attribute(info, "value")
	case "DMIProductName":
		p.Board.Product = topology.Label(p.attribute(info, "value"))
	case "DMIBIOSVersion":
		p.Board.BIOS = topology.Label(p.attribute(info, "value"))
	}
}

// finish settles what needs the whole file.
func (p *parser) finish() {
	markEmptyGIDTables(p.Devices)
	for i, numa := range p.NUMA {
		for socket, nodes := range p.socketNodes {
			if nodes.Has(numa.ID) {
				p.NUMA[i].Sockets = append(p.NUMA[i].Sockets, socket)
			}
		}
	}
}
