// Package ibdiagtest makes up fabrics, and prints them as ibnetdiscover would. ibsim can run them.
package ibdiagtest

import (
	"fmt"
	"strings"
)

// Net is switches and adapters of one port. The zero value is empty.
type Net struct {
	nodes    []*node
	switches map[string]*node
}

type node struct {
	guid        uint64
	description string
	isSwitch    bool
	cables      []cable
}

type cable struct {
	far     *node
	farPort int
	link    string
}

func (n *Net) add(description string, isSwitch bool) *node {
	n.nodes = append(n.nodes, &node{guid: 0x0002c90300000000 + 16*uint64(len(n.nodes)+1), description: description, isSwitch: isSwitch})
	return n.nodes[len(n.nodes)-1]
}

func (n *Net) switchNamed(name string) *node {
	if n.switches == nil {
		n.switches = map[string]*node{}
	}
	if n.switches[name] == nil {
		n.switches[name] = n.add(name, true)
	}
	return n.switches[name]
}

func connect(a, b *node, link string) {
	a.cables, b.cables = append(a.cables, cable{b, len(b.cables) + 1, link}), append(b.cables, cable{a, len(a.cables) + 1, link})
}

// Plug cables a new adapter to a leaf's next port, with a link such as 4xNDR. It returns the port's GUID, as sysfs writes it.
func (n *Net) Plug(description, leaf, link string) string {
	adapter := n.add(description, false)
	connect(adapter, n.switchNamed(leaf), link)
	hex := fmt.Sprintf("%016x", adapter.portGUID())
	return hex[:4] + ":" + hex[4:8] + ":" + hex[8:12] + ":" + hex[12:]
}

// Trunk cables two switches.
func (n *Net) Trunk(a, b, link string) { connect(n.switchNamed(a), n.switchNamed(b), link) }

func (d *node) portGUID() uint64 { return either(d, d.guid, d.guid+1) }

func either[T any](d *node, ofSwitch, ofAdapter T) T {
	if d.isSwitch {
		return ofSwitch
	}
	return ofAdapter
}

func (d *node) id() string { return fmt.Sprintf(`"%s-%016x"`, either(d, "S", "H"), d.guid) }

func (d *node) port(number int) string {
	return fmt.Sprintf("[%d]%s", number, either(d, "", fmt.Sprintf("(%x) ", d.portGUID())))
}

// Dump returns the default form.
func (n *Net) Dump() string {
	var text strings.Builder
	text.WriteString("#\n# Topology file: generated on Thu Jan  1 00:00:00 2026\n#\n")
	for _, d := range n.nodes {
		fmt.Fprintf(&text, "\nvendid=0x2c9\ndevid=%s\nsysimgguid=%#x\n%sguid=%#[2]x\n", either(d, "0xd2f2", "0x1021"), d.guid, either(d, "switch", "ca"))
		fmt.Fprintf(&text, "%s\t%d %s\t\t# \"%s\"%s\n", either(d, "Switch", "Ca"), len(d.cables), d.id(), d.description, either(d, " enhanced port 0 lid 0 lmc 0", ""))
		for i, c := range d.cables {
			fmt.Fprintf(&text, "%s\t%s%s\t\t# %s\"%s\" lid 0 %s\n", d.port(i+1), c.far.id(), c.far.port(c.farPort), either(d, "", "lid 0 lmc 0 "), c.far.description, c.link)
		}
	}
	return text.String()
}

// Ports returns the form of ibnetdiscover -p.
func (n *Net) Ports() string {
	var text strings.Builder
	end := func(d *node, port int) string {
		return fmt.Sprintf("%s %5d %2d 0x%016x", either(d, "SW", "CA"), 0, port, d.portGUID())
	}
	for _, d := range n.nodes {
		if d.isSwitch {
			fmt.Fprintf(&text, "%s 4x ???%36s'%s'\n", end(d, len(d.cables)+1), "", d.description)
		}
		for i, c := range d.cables {
			fmt.Fprintf(&text, "%s %s - %s ( '%s' - '%s' )\n", end(d, i+1), strings.Replace(c.link, "x", "x ", 1), end(c.far, c.farPort), d.description, c.far.description)
		}
	}
	return text.String()
}
