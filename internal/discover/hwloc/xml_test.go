package hwloc

import (
	"fmt"
	"strings"
)

// These build small exports.

func export(version string, inside ...string) string {
	if version != "" {
		version = ` version="` + version + `"`
	}
	return "<?xml version=\"1.0\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology" + version + ">\n" + strings.Join(inside, "") + "</topology>\n"
}

func object(kind, attributes string, inside ...string) string {
	return fmt.Sprintf("<object type=%q %s>\n%s</object>\n", kind, attributes, strings.Join(inside, ""))
}

func sets(cpus, nodes int) string { return fmt.Sprintf(`cpuset="%#x" nodeset="%#x"`, cpus, nodes) }

func numa(id, cpus int, inside ...string) string {
	return object("NUMANode", fmt.Sprintf(`os_index="%d" %s`, id, sets(cpus, 1<<id)), inside...)
}

func info(name, value string) string { return fmt.Sprintf("<info name=%q value=%q/>\n", name, value) }

// twoSockets has CPUs 0-1 and node 0 on one socket, and CPUs 2-3 and node 1 on the other.
func twoSockets(onSecond, onMachine string) string {
	return object("Machine", sets(0xf, 3),
		object("Package", sets(0x3, 1), numa(0, 0x3)),
		object("Package", sets(0xc, 2), numa(1, 0xc), onSecond), onMachine)
}

func hostBridge(bus string, inside ...string) string {
	return object("Bridge", `bridge_type="0-1" bridge_pci="0000:[`+bus+`-ff]"`, inside...)
}

func bridge(address string, inside ...string) string {
	return object("Bridge", `bridge_type="1-1" pci_busid="0000:`+address+`"`, inside...)
}

// inSlot puts functions behind one root port.
func inSlot(functions ...string) string { return hostBridge("00", bridge("00:01.0", functions...)) }

func function(address, class, ids string, inside ...string) string {
	return object("PCIDev", fmt.Sprintf(`pci_busid="0000:%s" pci_type="%s [%s] [0000:0000] 00"`, address, class, ids), inside...)
}

func osDevice(kind int, name string, infos ...string) string {
	var inside []string
	for _, pair := range infos {
		key, value, _ := strings.Cut(pair, "=")
		inside = append(inside, info(key, value))
	}
	return object("OSDev", fmt.Sprintf(`name=%q osdev_type="%d"`, name, kind), inside...)
}

func verbs(name string, infos ...string) string { return osDevice(3, name, infos...) }

func hca(address, name string) string { return function(address, "0207", "15b3:1017", verbs(name)) }

func matrix(kind int, indexes string, values ...string) string {
	return fmt.Sprintf(`<distances2 type="NUMANode" nbobjs="%d" kind="%d" indexing="os"><indexes>%s</indexes><u64values>%s</u64values></distances2>`,
		len(strings.Fields(indexes)), kind, indexes, strings.Join(values, "</u64values><u64values>"))
}

func oldMatrix(size int, base, cells string) string {
	return fmt.Sprintf(`<distances nbobjs="%d" relative_depth="1" latency_base=%q><latency value="%s"/></distances>`,
		size, base, strings.Join(strings.Fields(cells), `"/><latency value="`))
}
