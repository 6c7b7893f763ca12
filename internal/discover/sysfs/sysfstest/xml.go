package sysfstest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Values of osdev_type.
const osGPU, osRDMA = 1, 3

// XML writes the hwloc export of a tree from Bare and of the devices added to it, and returns its path.
func (tree *Tree) XML() string {
	var functions []*function
	for _, address := range slices.Sorted(maps.Keys(tree.functions)) {
		functions = append(functions, tree.functions[address])
	}
	var sockets, ids, distances string
	for socket, cpus := range tree.node.Sockets {
		place := fmt.Sprintf(`os_index="%d" cpuset="%s" nodeset="%s"`, socket, bitmap(cpus), bitmap(cpuset.Of(socket)))
		inside := object("NUMANode", place, "")
		for cpu := range cpus.All() {
			core := fmt.Sprintf(`os_index="%d" cpuset="%s"`, cpu, bitmap(cpuset.Of(cpu)))
			inside += object("Core", core, object("PU", core, ""))
		}
		sockets += object("Package", place, inside+bridged(lists.Where(functions, func(f *function) bool { return f.NUMA[0] == socket }), 0))
		ids, distances = ids+fmt.Sprint(socket, " "), distances+strings.Trim(fmt.Sprint(tree.node.Latency[socket]), "[]")+" "
	}
	matrix := fmt.Sprintf(`<distances2 type="NUMANode" nbobjs="%d" kind="5" name="NUMALatency" indexing="os"><indexes>%s</indexes><u64values>%s</u64values></distances2>`,
		len(tree.node.Sockets), ids, distances)
	machine := object("Machine", `cpuset="`+bitmap(tree.node.CPUs())+`"`, info("HostName", bareHostname)+sockets)
	tree.Write("export.xml", `<topology version="2.0">`+machine+matrix+"</topology>")
	return filepath.Join(tree.Root, "export.xml")
}

// bridged nests functions in their bridges from that depth on.
func bridged(functions []*function, depth int) (text string) {
	var below lists.Groups[string, *function]
	for _, f := range functions {
		if depth < len(f.Bridges) {
			below.Add(f.Bridges[depth], f)
			continue
		}
		text += object("PCIDev", fmt.Sprintf(`pci_busid="%s" pci_type="%04x [%04x:%04x] [%04[3]x:%04[5]x] 00" pci_link_speed="%[6]f"`,
			f.PCI, f.Class, f.Vendor, f.Product, f.Subsystem, float64(f.Link)/8), f.osDevices)
	}
	for bridge, inside := range below.All() {
		name := `pci_busid="` + bridge + `"`
		if bus, isHostBridge := strings.CutPrefix(bridge, "pci0000:"); isHostBridge {
			name = `bridge_pci="0000:[` + bus + `-ff]"`
		}
		text += object("Bridge", name, bridged(inside, depth+1))
	}
	return text
}

func object(objectType, attributes, inside string) string {
	return fmt.Sprintf("<object type=%q %s>\n%s</object>\n", objectType, attributes, inside)
}

func osDevice(name string, osdevType int, infos string) string {
	return object("OSDev", fmt.Sprintf(`name=%q osdev_type="%d"`, name, osdevType), infos)
}

func info(name, value string) string { return fmt.Sprintf("<info name=%q value=%q/>\n", name, value) }

func bitmap(set cpuset.Set) (text string) {
	words := map[int]uint32{}
	for bit := range set.All() {
		words[bit/32] |= 1 << (bit % 32)
	}
	for word := slices.Max(slices.Collect(maps.Keys(words))); word >= 0; word-- {
		text += fmt.Sprintf("0x%08x,", words[word])
	}
	return strings.TrimSuffix(text, ",")
}
