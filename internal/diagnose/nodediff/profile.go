package nodediff

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// profile is all that hosts are compared by. It leaves out what like hosts may
// differ in with no harm, such as interface names, IP subnets and a cgroup's CPUs.
type profile struct {
	size
	latency   [][]int
	cards     []card
	ioUnknown bool
}

type size struct{ sockets, cores, cpus, numaNodes, gpus int }

type card struct {
	pci, numa string
	link      topology.Speed
	ports     []port
}

// port has no rate or fabric unless it is alive, as a dead port's mean nothing.
type port struct {
	device string
	number int
	state  topology.PortState
	alive  bool
	rate   topology.Speed
	fabric string
}

func profileOf(node *topology.Node) profile {
	p := profile{
		size:      size{sockets: len(node.Sockets), cores: len(node.Cores), cpus: node.CPUs().Len(), numaNodes: len(node.NUMA), gpus: len(node.GPUs)},
		latency:   node.Latency,
		ioUnknown: node.IOUnknown,
	}
	for _, source := range node.Cards {
		c := card{pci: source.PCI, numa: phrase.Ranges(source.NUMA), link: source.Link}
		for _, from := range source.Ports {
			to := port{device: from.Device, number: from.Number, state: from.State, alive: from.Alive()}
			if to.alive {
				fabric := from.Fabric
				fabric.IPSubnet = netip.Prefix{}
				to.rate, to.fabric = from.Rate, fabric.String()
			}
			c.ports = append(c.ports, to)
		}
		p.cards = append(p.cards, c)
	}
	return p
}

// build is equal for hosts that have the same parts in the same slots.
func (p profile) build() string {
	slots := make([]string, len(p.cards))
	for i, c := range p.cards {
		slots[i] = c.pci
	}
	return fmt.Sprint(p.size, slots)
}

type health struct {
	livePorts, locatedCards int
	speed                   topology.Speed
}

func (p profile) health() health {
	var h health
	for _, c := range p.cards {
		h.speed += c.link
		if c.numa != "" {
			h.locatedCards++
		}
		for _, port := range c.ports {
			if port.alive {
				h.livePorts++
				h.speed += port.rate
			}
		}
	}
	return h
}

func (h health) compare(other health) int {
	return cmp.Or(cmp.Compare(h.livePorts, other.livePorts), cmp.Compare(h.speed, other.speed), cmp.Compare(h.locatedCards, other.locatedCards))
}

func (c card) devices() []string {
	devices := make([]string, len(c.ports))
	for i, p := range c.ports {
		devices[i] = p.device
	}
	return slices.Compact(devices)
}

func (c card) name() string { return strings.Join(c.devices(), "/") }

func (c card) place() string {
	if c.numa == "" {
		return c.pci + " (locality unknown)"
	}
	return c.pci + " (NUMA " + c.numa + ")"
}

func (p port) name() string { return topology.Port{Device: p.device, Number: p.number}.Name() }

func (p port) condition() string {
	if p.state == topology.StateUnknown && !p.alive {
		return "not connected"
	}
	return string(p.state)
}
