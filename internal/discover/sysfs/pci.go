package sysfs

import (
	"path"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const pciDir = "sys/bus/pci/devices"

// functionDir returns the PCI function that a folder of sys/devices is in or below, or "".
func functionDir(dir string) string {
	for ; dir != "."; dir = path.Dir(dir) {
		if topology.IsPCIAddress(path.Base(dir)) {
			return dir
		}
	}
	return ""
}

// functionOf returns the folder of the PCI function behind a class device, or "".
func (t *tree) functionOf(dir string) string {
	if function := functionDir(dir); function != "" {
		return function
	}
	device := t.follow(dir + "/device")
	if function := functionDir(device); function != "" {
		return function
	}
	// A copy that followed the link has the function's files here.
	hasText := func(file string) bool { return t.text(device+"/"+file) != "" }
	if slices.ContainsFunc([]string{"vendor", "numa_node", "local_cpulist", "local_cpus", "current_link_speed"}, hasText) || t.addressOf(device) != "" {
		return device
	}
	return ""
}

// function reads all but the links, which cost a trip to the device.
func (t *tree) function(dir string) topology.Function {
	id := func(file string) int {
		value, _ := t.number(dir + "/" + file)
		return value
	}
	f := topology.Function{
		PCI:       t.addressOf(dir),
		Class:     uint16(id("class") >> 8),
		Vendor:    uint16(id("vendor")),
		Product:   uint16(id("device")),
		Subsystem: uint16(id("subsystem_device")),
		// These win over numa_node, which names only one node where several share an I/O hub.
		CPUs: t.set(dir+"/local_cpulist", dir+"/local_cpus"),
	}
	if f.CPUs.IsEmpty() {
		if node, stated := t.number(dir + "/numa_node"); stated && node >= 0 && node < cpuset.MaxCPUs {
			f.Nodes = cpuset.Of(node)
		}
	}
	for name := range strings.SplitSeq(path.Dir(dir), "/") {
		switch {
		case strings.HasPrefix(name, "pci") && topology.IsPCIAddress(name[len("pci"):]+":00.0"):
			f.Bridges = []string{name}
		case f.Bridges != nil && topology.IsPCIAddress(name):
			f.Bridges = append(f.Bridges, name)
		}
	}
	if physical := t.linkName(dir + "/physfn"); topology.IsPCIAddress(physical) {
		f.Physical = physical
	}
	return f
}

func (t *tree) addressOf(dir string) string {
	if address := path.Base(dir); topology.IsPCIAddress(address) {
		return address
	}
	for line := range strings.FieldsSeq(t.text(dir + "/uevent")) {
		if address := strings.TrimPrefix(line, "PCI_SLOT_NAME="); topology.IsPCIAddress(address) {
			return address
		}
	}
	return ""
}

// linkedFunction is function with the links. A virtual function has its parent's.
func (t *tree) linkedFunction(dir string) topology.Function {
	f := t.function(dir)
	if f.Physical != "" {
		dir = path.Join(path.Dir(dir), f.Physical)
	}
	f.Link, f.CapableLink = t.link(dir, "current"), t.link(dir, "max")
	for above := functionDir(path.Dir(dir)); above != "" && f.Link.Known(); above = functionDir(path.Dir(above)) {
		f.Link = f.Link.Narrower(t.link(above, "current"))
	}
	return f
}

// link returns the current or the max link's speed, less its line code.
func (t *tree) link(dir, which string) topology.Speed {
	prefix := dir + "/" + which + "_link_"
	if speed, known := t.pcieLinks[prefix]; known {
		return speed
	}
	var speed topology.Speed
	// A function with no link of its own reports 0, 63 or 255 lanes.
	if lanes, _ := t.number(prefix + "width"); lanes > 0 && lanes <= 32 {
		speed = topology.LinkSpeed(float64(lanes) * laneGbps(t.quantity(prefix+"speed")))
	}
	t.pcieLinks[prefix] = speed
	return speed
}

func laneGbps(gigatransfers float64) float64 {
	switch {
	case gigatransfers < 8:
		return gigatransfers * 8 / 10
	case gigatransfers < 64:
		return gigatransfers * 128 / 130
	default:
		return gigatransfers * 242 / 256
	}
}

// scanBus finds the devices that matter and are no RDMA devices: GPUs and Slingshot adapters.
func (t *tree) scanBus(inventory *topology.Inventory) {
	addresses, _ := t.list(pciDir)
	for _, address := range addresses {
		dir := pciDir + "/" + address
		switch class, _ := t.number(dir + "/class"); {
		case topology.MayBeGPU(uint16(class >> 8)):
			dir = t.follow(dir)
			inventory.Displays = append(inventory.Displays, topology.Display{Function: t.function(dir), Names: t.matching(dir+"/drm", "")})
		case topology.MayBeSlingshot(uint16(class >> 8)):
			vendor, _ := t.number(dir + "/vendor")
			product, _ := t.number(dir + "/device")
			inventory.Slingshot = inventory.Slingshot || topology.IsSlingshot(uint16(vendor), uint16(product))
		}
	}
	t.nameKFDNodes(inventory.Displays)
}
