package nodediff

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// profile is all that hosts are compared by. It leaves out what like hosts may
// differ in with no harm, such as interface names, a leaf's IP subnets and a cgroup's CPUs.
type profile struct {
	size
	latency     [][]int
	cards       []card
	ioUnknown   bool
	board       topology.Board
	wrongCables []string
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
	// usualFabric is set for a miscabled port: where like hosts have it.
	usualFabric string
}

func profileOf(node *topology.Node, ports []*fabric.Port) profile {
	p := profile{
		size:      size{sockets: len(node.Sockets), cores: len(node.Cores), cpus: node.CPUs().Len(), numaNodes: len(node.NUMA), gpus: len(node.GPUs)},
		latency:   node.Latency,
		ioUnknown: node.IOUnknown,
	}
	for _, source := range node.Cards {
		c := card{pci: source.PCI, numa: phrase.Ranges(source.NUMA), link: source.Link}
		for _, from := range ports[:len(source.Ports)] {
			to := port{device: from.Device, number: from.Number, state: from.State, alive: from.Alive()}
			if to.alive {
				to.rate, to.fabric = from.Rate, describeFabric(from.Fabric)
			}
			if odd := from.Miscabling; odd != nil {
				to.fabric, to.usualFabric = odd.On.String(), odd.Usual.String()
			}
			c.ports = append(c.ports, to)
		}
		p.cards, ports = append(p.cards, c), ports[len(source.Ports):]
	}
	return p
}

// describeFabric leaves out the subnet manager, which may have moved between two hosts' readings.
func describeFabric(f topology.Fabric) string {
	text := topology.Fabric{Network: f.Network, SubnetPrefix: f.SubnetPrefix}.String()
	if f.Network == topology.RoCE && !f.HasAddress() {
		text += " without an IP address"
	}
	if f.Name != "" {
		text += fmt.Sprintf(" (%q)", f.Name)
	}
	return text
}

// isOtherModel reports whether a profile differs from a more common one by more than a fault would explain.
// A host may lose any number of cards, as when their driver does not load, but then it has none in other slots.
func (p profile) isOtherModel(other profile) bool {
	farApart := func(a, b int) bool { return max(a, b) > 2*min(a, b) && max(a, b) > 1 }
	inOtherSlots := slices.ContainsFunc(p.cards, func(c card) bool {
		return !slices.ContainsFunc(other.cards, func(usual card) bool { return usual.pci == c.pci })
	})
	return p.sockets != other.sockets || p.cores != other.cores || (p.gpus == 0) != (other.gpus == 0) ||
		farApart(p.gpus, other.gpus) || inOtherSlots && farApart(len(p.cards), len(other.cards)) || isOtherBoard(p.board, other.board)
}

// health ranks profiles: by their live ports, then by their speeds, then by their located cards.
func (p profile) health() []float64 {
	var livePorts, speed, locatedCards float64
	for _, c := range p.cards {
		if speed += float64(c.link); c.numa != "" {
			locatedCards++
		}
		for _, port := range c.ports {
			if port.alive {
				livePorts, speed = livePorts+1, speed+float64(port.rate)
			}
		}
	}
	return []float64{livePorts, speed, locatedCards}
}

func (c card) name() string {
	return strings.Join(slices.Compact(lists.Map(c.ports, func(p port) string { return p.device })), "/")
}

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
