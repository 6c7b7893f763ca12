package topology

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// Card is the PCI functions of one slot, which share one PCIe link.
type Card struct {
	Attachment
	// Link is the negotiated PCIe link's raw speed in one direction, and
	// CapableLink the most that the card could negotiate.
	Link        Speed
	CapableLink Speed
	// Ports are in order of PCI function, then port number.
	Ports []Port
	// LocalitySetBy names the site rule that corrected NUMA, if one did.
	LocalitySetBy string
}

// Port is one port of an RDMA device.
type Port struct {
	Device string
	Number int
	// PCI is the address of the device's own function.
	PCI   string
	State PortState
	// NoLID marks a port of unknown state as not connected: it has no LID
	// although others of its node and network have one.
	NoLID  bool
	Rate   Speed
	Fabric Fabric
	// Netdev is the network interface on the port, if one is known.
	Netdev string
	// Driver is the kernel driver of the PCI function, such as mlx5_core, if it is known.
	Driver string
	// KernelName is what the driver called a device that has been renamed, such as hfi1_0, if that is known.
	KernelName string
	// Unfit is set if the port by itself shows that it can carry no job. Node.WhyUnfit has the whole answer.
	Unfit Unfitness
	// Cable is the same number, from 1, on ports that are ways onto one cable, as the
	// halves of a socket-direct card are. It is 0 for a port with a cable of its own.
	Cable int
	// BondMembers is the number of links whose rates add up to Rate, or 0 for a single link.
	BondMembers int
	// RefusesLocal is set when the port shares an IPv4 subnet with another port of the host,
	// and is known to drop packets from the host's own addresses.
	RefusesLocal bool
	// Virtual is set for an SR-IOV virtual function.
	Virtual bool

	// ReportedRate is the device's own rate, if that is known and a site rule has set Rate.
	ReportedRate Speed
	// RateSetBy, FabricSetBy and ExcludedBy name the site rule that did so, if one did.
	RateSetBy   string
	FabricSetBy string
	ExcludedBy  string
	// Drain is set while an admin keeps the port out of plans.
	Drain *Drain
}

// Name returns device:number, the form that the libraries take.
func (p Port) Name() string { return p.Device + ":" + strconv.Itoa(p.Number) }

// Matches reports whether name is exactly this port's name or its device's.
func (p Port) Matches(name string) bool { return name == p.Device || name == p.Name() }

// SetRate applies a site rule's rate.
func (p *Port) SetRate(rate Speed, by string) {
	if p.RateSetBy == "" {
		p.ReportedRate = p.Rate
	}
	p.Rate, p.RateSetBy = rate, by
}

// Alive reports whether the port can carry traffic, as far as is known.
func (p Port) Alive() bool { return p.State == Active || p.State == StateUnknown && !p.NoLID }

// InService reports whether no admin keeps the port out of plans, by a drain or a site rule.
func (p Port) InService() bool { return p.Drain == nil && p.ExcludedBy == "" }

// PortState is a port's logical state.
type PortState string

// The states of a port. Init and Armed wait for a subnet manager.
const (
	Active       PortState = "active"
	Down         PortState = "down"
	Init         PortState = "init"
	Armed        PortState = "armed"
	StateUnknown PortState = "unknown"
)

// Drain records why an admin took a port out of service.
type Drain struct {
	Reason string
	By     string
	At     time.Time
}

// PortRef is a port together with its card.
type PortRef struct {
	*Port
	Card *Card
	// CardIndex is the card's position in Node.Cards.
	CardIndex int
}

// Ports lists every port in PCI order. Plans name a port by its position here.
func (n *Node) Ports() []PortRef {
	ports := make([]PortRef, 0, len(n.Cards))
	for c := range n.Cards {
		card := &n.Cards[c]
		for p := range card.Ports {
			ports = append(ports, PortRef{Port: &card.Ports[p], Card: card, CardIndex: c})
		}
	}
	return ports
}

// PortNames returns the name of each port.
func PortNames(ports []PortRef) []string { return lists.Map(ports, PortRef.Name) }

// PortList names the node's ports for a message, or says that it has none.
func (n *Node) PortList() string {
	return cmp.Or(strings.Join(PortNames(n.Ports()), ", "), "no RDMA port")
}
