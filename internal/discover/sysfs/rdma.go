package sysfs

import (
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	rdmaDir = "sys/class/infiniband"
	netDir  = "sys/class/net"
)

// Values of node_type.
const (
	nodeSwitch   = 2
	nodeRNIC     = 4
	nodeUSNIC    = 5
	nodeUSNICUDP = 6
)

// deviceNames leaves out unsafe names, which no launch line could carry.
func (t *tree) deviceNames() []string {
	names, _ := t.list(rdmaDir)
	return lists.Where(names, func(name string) bool { return topology.ValidateDeviceName(name) == nil })
}

func (t *tree) rdmaDevices() []topology.RDMADevice {
	portsOf := map[string][]topology.PortFacts{}
	for _, port := range t.ports() {
		portsOf[port.device] = append(portsOf[port.device], port.PortFacts)
	}
	var devices []topology.RDMADevice
	for _, name := range t.deviceNames() {
		if device, exists := t.rdmaDevice(name, portsOf[name]); exists {
			devices = append(devices, device)
		}
	}
	return devices
}

func (t *tree) rdmaDevice(name string, ports []topology.PortFacts) (topology.RDMADevice, bool) {
	device := topology.RDMADevice{Name: name, Ports: ports}
	dir := t.follow(rdmaDir + "/" + name)
	if _, exists := t.list(dir); !exists && len(ports) == 0 {
		return device, false
	}
	switch nodeType, _ := t.number(dir + "/node_type"); nodeType {
	case nodeSwitch:
		return device, false
	case nodeRNIC:
		device.Transport = topology.IWARP
	case nodeUSNIC, nodeUSNICUDP:
		device.Transport = topology.USNIC
	}

	// Only a software device has a parent interface.
	parent := t.netdevName(dir + "/parent")
	if parent == "" && len(ports) > 0 && functionDir(dir) == "" {
		parent = ports[0].Netdev
	}
	device.Driver = t.linkName(t.follow(dir+"/device") + "/driver")
	function := t.functionOf(dir)
	if function == "" && parent != "" {
		function, device.Emulated = t.functionUnder(parent), true
	}
	if function == "" {
		return device, true
	}
	device.Function = t.linkedFunction(function)
	// A scalable function is a virtual one without a PCI address of its own.
	if strings.Contains(dir, ".sf.") {
		device.Physical = device.PCI
	}
	device.Netdevs, device.SystemImageGUID = t.netdevs(function), t.text(dir+"/sys_image_guid")
	if device.Driver == "hfi1" && !strings.HasPrefix(name, "hfi1_") {
		device.KernelName = t.hfiUnit(function)
	}
	return device, true
}

// hfiUnit returns the name that the driver gave an Omni-Path device, such as hfi1_0.
// After a renaming only its interrupts still bear it, as in "hfi1_0 sdma3".
func (t *tree) hfiUnit(function string) string {
	interrupts, _ := t.list(function + "/msi_irqs")
	for _, interrupt := range interrupts {
		name, _, _ := strings.Cut(t.text("sys/kernel/irq/"+interrupt+"/actions"), " ")
		if unit, fits := strings.CutPrefix(name, "hfi1_"); fits {
			if _, err := strconv.ParseUint(unit, 10, 16); err == nil {
				t.found(function + "/msi_irqs/" + interrupt)
				return name
			}
		}
	}
	return ""
}

// functionUnder returns the PCI function of an interface, or of the first one below a VLAN or bond.
func (t *tree) functionUnder(netdev string) string {
	const maxStacked = 8
	for range maxStacked {
		dir := t.follow(netDir + "/" + netdev)
		if function := t.functionOf(dir); function != "" {
			return function
		}
		lower := t.matching(dir, "lower_")
		if len(lower) == 0 {
			break
		}
		netdev = lower[0]
	}
	return ""
}

func (t *tree) netdevName(file string) string {
	if name := t.text(file); topology.ValidateDeviceName(name) == nil {
		return name
	}
	return ""
}

func (t *tree) netdevs(function string) []topology.Netdev {
	var netdevs []topology.Netdev
	for _, name := range t.matching(function+"/net", "") {
		dir := function + "/net/" + name
		// Both count from 0, and old drivers set only dev_id.
		port, _ := t.number(dir + "/dev_port")
		if port == 0 {
			port, _ = t.number(dir + "/dev_id")
		}
		netdevs = append(netdevs, topology.Netdev{Name: name, Address: t.text(dir + "/address"), Port: port + 1})
	}
	return netdevs
}
