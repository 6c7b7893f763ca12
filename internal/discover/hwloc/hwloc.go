// Package hwloc reads the XML that hwloc's lstopo exports, in formats 1, 2 and 3.
package hwloc

import (
	"bytes"
	"slices"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const exportAgain = "export it on the node with 'lstopo --of xml node.xml'"

// Parse reads an export as it was saved, with any byte-order mark. It does not
// change or keep data. The machine that it returns is valid.
func Parse(data []byte) (*topology.Machine, error) {
	p := parser{scanner: newScanner(data)}
	p.inventory.IOUnknown = true
	if p.findRoot() {
		p.readTopology()
		p.checkEnd()
	}
	if p.err != nil {
		return nil, p.err
	}
	return p.finish().Assemble()
}

// parser gathers an inventory in one pass over the file.
type parser struct {
	*scanner
	inventory topology.Inventory
	// osdevMask is set from format 3 on, where osdev_type is a bit mask.
	osdevMask bool
	hasRoot   bool
	// socketNodes holds the nodeset of each socket in the inventory.
	socketNodes []nodeset
	// unindexed holds format 1's matrices, whose rows are the NUMA nodes in file order.
	unindexed [][]int
	ports     int
}

// findRoot moves to <topology>, or says what the file is instead.
func (p *parser) findRoot() bool {
	for {
		switch p.next() {
		case text:
			if start := bytes.Trim(p.characters.Bytes, blank); len(start) > 0 {
				p.fail(notXML(start))
			}
		case startTag:
			return p.checkRoot(p.current())
		default:
			if p.offset > 0 && bytes.IndexByte(p.data, '<') >= 0 {
				p.fail(fault.BadInput.Errorf("the XML is cut short before <topology>; copy the whole file, or %s", exportAgain))
			}
			p.fail(fault.BadInput.Errorf("the topology is empty; %s", exportAgain))
			return false
		}
	}
}

// blank includes the NUL that ends a buffer from hwloc's API, and DOS's end of file.
const blank = " \t\r\n\x00\x1a"

func notXML(start []byte) error {
	switch {
	case bytes.HasPrefix(start, []byte("Machine")), bytes.HasPrefix(start, []byte("Package")):
		return fault.BadInput.Errorf("this is lstopo's text output, not its XML; %s", exportAgain)
	case bytes.HasPrefix(start, []byte("\x1f\x8b")), bytes.HasPrefix(start, []byte("BZh")):
		return fault.BadInput.Errorf("this is a compressed file, not XML; unpack it first")
	default:
		return fault.BadInput.Errorf("this is not XML: it starts with %.24q; %s", start, exportAgain)
	}
}

func (p *parser) checkRoot(root element) bool {
	switch string(root.name) {
	case "topology":
	case "topologydiff":
		p.fail(fault.BadInput.Errorf("this is a difference between two topologies, from hwloc-diff; apply it with hwloc-patch, or %s", exportAgain))
	default:
		p.fail(fault.BadInput.Errorf("this is not an hwloc topology: the XML's root is %.40q, not \"topology\"; %s", root.name, exportAgain))
	}
	version := p.attribute(root, "version")
	switch major, _, _ := bytes.Cut(version, []byte(".")); string(major) {
	case "", "1", "2":
	case "3":
		p.osdevMask = true
	default:
		p.fail(fault.BadInput.Errorf("the XML is in hwloc's format %.20q, and railyard reads 1 to 3; export it with 'lstopo --export-xml-flags v2 --of xml node.xml'", version))
	}
	return p.err == nil
}

func (p *parser) readTopology() {
	for child := range p.children {
		switch string(child.name) {
		case "object":
			p.readRoot(child)
		case "distances2":
			p.readMatrix(child)
		case "info":
			p.readMachineInfo(child)
		}
	}
	if !p.hasRoot {
		p.fail(fault.BadInput.Errorf("this is not an hwloc topology: <topology> holds no machine; %s", exportAgain))
	}
}

func (p *parser) readMachineInfo(info element) {
	switch string(p.attribute(info, "name")) {
	case "HostName":
		p.inventory.Hostname = string(bytes.TrimSpace(p.attribute(info, "value")))
	case "DMIProductName":
		p.inventory.Board.Product = topology.FirmwareText(string(p.attribute(info, "value")))
	case "DMIBIOSVersion":
		p.inventory.Board.BIOS = topology.FirmwareText(string(p.attribute(info, "value")))
	}
}

// checkEnd refuses what follows the topology, which may be another host's.
func (p *parser) checkEnd() {
	for kind := p.next(); kind != endOfFile; kind = p.next() {
		if kind != text || len(bytes.Trim(p.characters.Bytes, blank)) > 0 {
			p.fail(fault.BadInput.Errorf("the file goes on after </topology>; keep one export in each file and nothing else"))
		}
	}
}

// finish settles what needs the whole file.
func (p *parser) finish() topology.Inventory {
	inventory := p.inventory
	markEmptyGIDTables(inventory.Devices)
	ids := make([]int, len(inventory.NUMA))
	for i := range inventory.NUMA {
		numa := &inventory.NUMA[i]
		ids[i] = numa.ID
		for socket, nodes := range p.socketNodes {
			if nodes.Has(numa.ID) {
				numa.Sockets = append(numa.Sockets, socket)
			}
		}
	}
	for _, values := range p.unindexed {
		inventory.Matrices = append(slices.Clip(inventory.Matrices), topology.Matrix{IDs: ids, Values: values})
	}
	return inventory
}
