package sysfs

import (
	"cmp"
	"path"
	"strconv"
	"strings"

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

func portPath(deviceDir string, number int) string {
	return deviceDir + "/ports/" + strconv.Itoa(number)
}

func (r pciReader) rdmaDevices() []topology.RDMADevice {
	var devices []topology.RDMADevice
	subnets := r.subnets()
	names, _ := r.list(rdmaDir)
	for _, name := range names {
		// No launch line could carry an unsafe name.
		if topology.ValidateDeviceName(name) != nil {
			continue
		}
		if device, exists := r.rdmaDevice(name, subnets); exists {
			devices = append(devices, device)
		}
	}
	return devices
}

func (r pciReader) rdmaDevice(name string, subnets subnetFinder) (topology.RDMADevice, bool) {
	device := topology.RDMADevice{Name: name}
	dir := r.follow(rdmaDir + "/" + name)
	numbers := r.numbered(dir+"/ports", "")
	if len(numbers) == 0 {
		if _, exists := r.list(dir); !exists {
			return device, false
		}
	}
	switch kind, _ := r.number(dir + "/node_type"); kind {
	case nodeSwitch:
		return device, false
	case nodeRNIC:
		device.Transport = topology.IWARP
	case nodeUSNIC, nodeUSNICUDP:
		device.Transport = topology.USNIC
	}

	// Only a software device has a parent interface.
	parent := r.netdevName(dir + "/parent")
	for _, number := range numbers {
		if number > 0 {
			device.Ports = append(device.Ports, r.port(portPath(dir, number), number, parent, subnets))
			parent = cmp.Or(parent, softwareParent(dir, device.Ports[0]))
		}
	}
	device.Emulated = parent != ""
	if driver := r.target(r.follow(dir+"/device") + "/driver"); driver != "" {
		device.Driver = path.Base(driver)
	}
	function := r.functionOf(dir)
	if function == "" && parent != "" {
		function = r.functionUnder(parent)
	}
	if function == "" {
		return device, true
	}
	device.Function = r.linkedFunction(function)
	// A scalable function is a virtual one without a PCI address of its own.
	if strings.Contains(dir, ".sf.") {
		device.Physical = device.PCI
	}
	device.Netdevs = r.netdevs(function)
	if device.Driver == "hfi1" && !strings.HasPrefix(name, "hfi1_") {
		device.KernelName = r.hfiUnit(function)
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

func softwareParent(dir string, port topology.PortFacts) string {
	if functionDir(dir) != "" {
		return ""
	}
	return port.Netdev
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

// matching returns the rest of each name in a folder that has the prefix.
func (t *tree) matching(dir, prefix string) []string {
	names, _ := t.list(dir)
	var rests []string
	for _, name := range names {
		if rest, fits := strings.CutPrefix(name, prefix); fits {
			t.found(dir + "/" + name)
			rests = append(rests, rest)
		}
	}
	return rests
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

// port reads no more than the port's state and kind call for, since a driver may ask the firmware for each file.
func (t *tree) port(dir string, number int, netdev string, subnets subnetFinder) topology.PortFacts {
	port := topology.PortFacts{Number: number, State: t.state(dir), GID: t.text(dir + "/gids/0")}
	if layer := topology.LinkLayer(t.text(dir + "/link_layer")); layer == topology.LayerInfiniBand || layer == topology.LayerEthernet {
		port.LinkLayer = layer
	}
	if port.LinkLayer == topology.LayerEthernet {
		port.Netdev = cmp.Or(netdev, t.netdevName(dir+"/gid_attrs/ndevs/0"))
		port.IPSubnet, port.RefusesLocal = subnets(port.Netdev)
	} else {
		lid, stated := t.number(dir + "/lid")
		manager, _ := t.number(dir + "/sm_lid")
		port.LID, port.LIDStated, port.ManagerLID = uint32(lid), stated, uint32(manager)
	}
	port.Rate = t.rate(dir, port.State, port.LinkLayer == topology.LayerEthernet, port.Netdev)
	return port
}

// state reads "4: ACTIVE", or either half of it.
func (t *tree) state(portDir string) topology.PortState {
	if number, stated := t.number(portDir + "/state"); stated {
		return topology.StateNumbered(number)
	}
	switch state := topology.PortState(strings.ToLower(t.text(portDir + "/state"))); state {
	case topology.Active, topology.Down, topology.Init, topology.Armed:
		return state
	case topology.StateUnknown:
	}
	// A link that is asleep, polling, disabled or in training carries nothing, whereas one that is up may still wait.
	const sleep, training = 1, 4
	if physical, _ := t.number(portDir + "/phys_state"); physical >= sleep && physical <= training {
		return topology.Down
	}
	return topology.StateUnknown
}

func (t *tree) rate(portDir string, state topology.PortState, ethernet bool, netdev string) topology.Speed {
	// A down port shows a placeholder, such as 10 Gb/sec.
	if state == topology.Down {
		return topology.UnknownSpeed
	}
	rate := t.quantity(portDir + "/rate")
	// The port of a bond made in hardware may show one member's rate, and the bond their sum in Mb/s.
	if dir := netDir + "/" + netdev; ethernet && netdev != "" && t.text(dir+"/bonding/mode") != "" {
		rate = max(rate, t.quantity(dir+"/speed")/1000)
	}
	return topology.Speed(rate)
}
