package sysfs

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// portReading is what can change about a port while the machine runs.
type portReading struct {
	device string
	topology.PortFacts

	// The rest is read only on Ethernet.
	gids gidTable
	// routes holds those of the port's interfaces.
	routes []route
	// sharesOn is the interface on which the port shares an IPv4 subnet with another port, if it does.
	sharesOn string
	// deadMembers names the links of the port's bond that are down.
	deadMembers []string
}

func (p *portReading) name() string { return topology.Port{Device: p.device, Number: p.Number}.Name() }

func portPath(device string, number int) string {
	return rdmaDir + "/" + device + "/ports/" + strconv.Itoa(number)
}

// ports reads every port of every RDMA device.
func (t *tree) ports() []*portReading {
	var ports, ethernet []*portReading
	for _, device := range t.deviceNames() {
		for _, number := range t.numbered(rdmaDir+"/"+device+"/ports", "") {
			if number == 0 {
				continue
			}
			port := t.port(device, number)
			if ports = append(ports, port); port.LinkLayer == topology.LayerEthernet {
				ethernet = append(ethernet, port)
			}
		}
	}
	for _, port := range ethernet {
		// A bond across cards leaves each its own RDMA device, which has only its own link.
		alone := !slices.ContainsFunc(ethernet, func(other *portReading) bool { return other != port && other.Netdev == port.Netdev })
		if alone && port.Netdev != "" && port.State != topology.Down {
			t.readBond(port)
		}
	}
	t.readAddressing(ethernet)
	return ports
}

// port reads no more than the port's state and link layer call for, since a driver may ask the firmware for each file.
func (t *tree) port(device string, number int) *portReading {
	dir := portPath(device, number)
	port := &portReading{device: device, PortFacts: topology.PortFacts{Number: number, State: t.state(dir)}}
	if layer := topology.LinkLayer(t.text(dir + "/link_layer")); layer == topology.LayerInfiniBand || layer == topology.LayerEthernet {
		port.LinkLayer = layer
	}
	if port.LinkLayer == topology.LayerEthernet {
		port.gids = t.gidTable(dir)
		port.GID, port.NoGID = port.gids.first, port.gids.entries > 1 && port.gids.first == ""
		port.Netdev = cmp.Or(t.netdevName(rdmaDir+"/"+device+"/parent"), port.gids.netdev)
	} else {
		lid, stated := t.number(dir + "/lid")
		manager, _ := t.number(dir + "/sm_lid")
		port.GID, port.LID, port.LIDStated, port.ManagerLID = t.text(dir+"/gids/0"), uint32(lid), stated, uint32(manager)
	}
	// A down port shows a placeholder, such as 10 Gb/sec.
	if port.State != topology.Down {
		port.Rate = topology.Speed(t.quantity(dir + "/rate"))
	}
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

// readBond corrects the rate of a port whose interface is a bond. Drivers differ in whether the port shows
// one member's rate or their sum, whereas the bond's own speed counts just the members that can send.
func (t *tree) readBond(port *portReading) {
	dir := netDir + "/" + port.Netdev
	mode, _, _ := strings.Cut(t.text(dir+"/bonding/mode"), " ")
	if mode == "" {
		return
	}
	members := strings.Fields(t.text(dir + "/bonding/slaves"))
	for _, member := range members {
		if topology.ValidateDeviceName(member) == nil && t.text(netDir+"/"+member+"/bonding_slave/mii_status") == "down" {
			port.deadMembers = append(port.deadMembers, member)
		}
	}
	speed := topology.Speed(t.quantity(dir+"/speed") / 1000)
	if !speed.Known() {
		return
	}
	sending := len(members) - len(port.deadMembers)
	if len(members) == 0 && port.Rate.Known() {
		// A copy without the list of members.
		sending = int(speed / port.Rate)
	}
	port.Rate = speed
	if sending > 1 && mode != "active-backup" && mode != "broadcast" {
		port.BondMembers = sending
	}
}
