package nodediff

import (
	"cmp"
	"fmt"
	"slices"
)

// Aspect is what a difference is about.
type Aspect string

// The aspects.
const (
	Hardware  Aspect = "hardware"
	BIOS      Aspect = "bios"
	Memory    Aspect = "memory"
	Distances Aspect = "distances"
	Missing   Aspect = "missing"
	Extra     Aspect = "extra"
	Slot      Aspect = "slot"
	Locality  Aspect = "locality"
	Name      Aspect = "name"
	Link      Aspect = "pcie-link"
	State     Aspect = "state"
	Rate      Aspect = "rate"
	Fabric    Aspect = "fabric"
)

// Difference is one way in which a host is not as usual.
type Difference struct {
	Aspect Aspect `json:"aspect"`
	// Device is a device or port of the odd host, or empty when the difference is the whole host's.
	Device string `json:"device"`
	Detail string `json:"detail"`
}

type comparison struct {
	differences []Difference
	renamings   []renaming
}

type renaming struct{ pci, usual, odd string }

func (c *comparison) add(aspect Aspect, device, format string, args ...any) {
	c.differences = append(c.differences, Difference{Aspect: aspect, Device: device, Detail: fmt.Sprintf(format, args...)})
}

func compare(usual, odd profile) []Difference {
	var c comparison
	if usual.ioUnknown != odd.ioUnknown {
		c.add(Hardware, "", "one of the two exports lists no I/O devices, so their ports cannot be compared")
		return c.differences
	}
	for _, detail := range odd.wrongCables {
		c.add(Fabric, "", "%s", detail)
	}
	c.sizes(usual.size, odd.size)
	c.boards(usual, odd)
	if usual.sockets != odd.sockets || usual.cores != odd.cores {
		// On another model of machine every slot differs, which tells nobody anything.
		c.count("cards", len(usual.cards), len(odd.cards))
		return c.differences
	}
	sameNUMA := usual.numaNodes == odd.numaNodes
	switch {
	case !sameNUMA || slices.EqualFunc(usual.latency, odd.latency, slices.Equal):
	case odd.latency == nil:
		c.add(Distances, "", "the firmware gives no NUMA distances")
	default:
		c.add(Distances, "", "the firmware gives other NUMA distances")
	}

	// The more that two cards have in common, the sooner they are taken for the same one.
	left, right := slices.Clone(usual.cards), slices.Clone(odd.cards)
	for _, same := range []func(a, b card) bool{
		func(a, b card) bool { return a.pci == b.pci },
		func(a, b card) bool { return a.name() == b.name() },
		func(a, b card) bool { return len(a.ports) == len(b.ports) },
	} {
		left = slices.DeleteFunc(left, func(a card) bool {
			i := slices.IndexFunc(right, func(b card) bool { return same(a, b) })
			if i >= 0 {
				c.cards(a, right[i], sameNUMA)
				right = slices.Delete(right, i, i+1)
			}
			return i >= 0
		})
	}
	for _, lost := range left {
		c.add(Missing, "", "no card at %s, where %s is usual", lost.place(), lost.name())
	}
	for _, extra := range right {
		c.add(Extra, extra.ports[0].device, "an extra card, %s, at %s", extra.name(), extra.place())
	}
	c.names()
	return c.differences
}

func (c *comparison) sizes(usual, odd size) {
	c.count("sockets", usual.sockets, odd.sockets)
	c.count("cores", usual.cores, odd.cores)
	if usual.cores == odd.cores {
		c.count("hardware threads", usual.cpus, odd.cpus)
	}
	c.count("NUMA nodes", usual.numaNodes, odd.numaNodes)
	c.count("GPUs", usual.gpus, odd.gpus)
}

func (c *comparison) count(what string, usual, odd int) {
	if usual != odd {
		c.add(Hardware, "", "%s: %d, not %d", what, odd, usual)
	}
}

func (c *comparison) cards(usual, odd card, sameNUMA bool) {
	device := odd.ports[0].device
	switch {
	case usual.pci != odd.pci:
		c.add(Slot, device, "%s is in another slot: %s, not %s", odd.name(), odd.place(), usual.place())
	case usual.numa != odd.numa && sameNUMA:
		c.add(Locality, device, "the NUMA node of %s is %s, not %s", odd.name(), cmp.Or(odd.numa, "unknown"), cmp.Or(usual.numa, "unknown"))
	}
	switch {
	case odd.link.Known() && odd.link < usual.link:
		c.add(Link, device, "%s has a slow PCIe link: %v, not %v", odd.name(), odd.link, usual.link)
	case odd.link != usual.link:
		c.add(Link, device, "the PCIe link of %s is %v, not %v", odd.name(), odd.link, usual.link)
	}
	if len(usual.ports) == len(odd.ports) {
		for i, port := range odd.ports {
			c.ports(odd.pci, usual.ports[i], port)
		}
		return
	}
	aspect := Missing
	if len(odd.ports) > len(usual.ports) {
		aspect = Extra
	}
	c.add(aspect, device, "ports on %s: %d, not %d", odd.name(), len(odd.ports), len(usual.ports))
	for _, found := range odd.ports {
		if i := slices.IndexFunc(usual.ports, func(p port) bool { return p.name() == found.name() }); i >= 0 {
			c.ports(odd.pci, usual.ports[i], found)
		}
	}
}

func (c *comparison) ports(pci string, usual, odd port) {
	name := odd.name()
	if r := (renaming{pci: pci, usual: usual.device, odd: odd.device}); r.usual != r.odd && !slices.Contains(c.renamings, r) {
		c.renamings = append(c.renamings, r)
	}
	if usual.number != odd.number {
		c.add(Name, name, "%s is where port %d is usual", name, usual.number)
	}
	if usual.condition() != odd.condition() {
		c.add(State, name, "%s is %s, not %s", name, odd.condition(), usual.condition())
	}
	if !usual.alive || !odd.alive {
		return
	}
	switch {
	case odd.rate.Known() && odd.rate < usual.rate:
		c.add(Rate, name, "%s has a slow link: %v, not %v", name, odd.rate, usual.rate)
	case odd.rate != usual.rate:
		c.add(Rate, name, "the rate of %s is %v, not %v", name, odd.rate, usual.rate)
	}
	if usual.fabric != odd.fabric {
		c.add(Fabric, name, "%s is on %s, not %s", name, odd.fabric, cmp.Or(odd.usualFabric, usual.fabric))
	}
}

func (c *comparison) names() {
	for i, r := range c.renamings {
		switch other := slices.IndexFunc(c.renamings, func(o renaming) bool { return o.usual == r.odd && o.odd == r.usual }); {
		case other < 0:
			c.add(Name, r.odd, "the device at %s is named %s, not %s", r.pci, r.odd, r.usual)
		case other > i:
			c.add(Name, r.odd, "%s and %s have swapped names: %s is at %s", r.usual, r.odd, r.odd, r.pci)
		}
	}
}
