package picture

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The columns, from the left.
const (
	rowX      = margin + 92
	rankX     = rowX + 150
	rankWidth = 226
	rowRight  = rankX + rankWidth + pad
	cardX     = 616
	cardWidth = pageWidth - margin - pad - cardX
	cardRight = cardX + cardWidth - 8
)

// The heights.
const (
	pad        = 6
	rankHeight = 36
	// lineBox is the height of a GPU, a port, and the heading of a card or a switch.
	lineBox = 22
)

// floor is the floor plan of a node: what goes in which band and row.
type floor struct {
	node  *topology.Node
	ports []topology.PortRef
	bands []*band
	// job is nil in a picture of the hardware alone.
	job *hostJob
	// portY and gpuY hold the middle of each port and GPU, once they are drawn.
	portY, gpuY map[int]int
}

// band is a socket, or a place for what belongs to no one socket.
type band struct {
	label string
	rows  []*row
}

// row is a NUMA node, or a place for what belongs to no one node.
type row struct {
	key  string
	numa []int
	cpus cpuset.Set
	// devices are grouped by the PCIe switch that they are behind, or else stand alone.
	devices lists.Groups[string, device]
	ranks   []*rankBox
	// top is set once the row is drawn.
	top int
}

// device is a card or a GPU.
type device struct {
	topology.Attachment
	// card is nil for a GPU.
	card *topology.Card
	// position is that of a card's first port in the node's ports, or of a GPU in its GPUs.
	position int
}

func newFloor(node *topology.Node) *floor {
	f := &floor{node: node, ports: node.Ports(), portY: map[int]int{}, gpuY: map[int]int{}}
	devices, rowOf := devicesOf(node), map[int]*row{}
	for i, cpus := range node.Homes() {
		numa, label := node.NUMA[i], "No socket"
		if len(numa.Sockets) > 0 {
			label = phrase.Numbered("Socket", numa.Sockets)
		}
		// Nodes that hold only memory share a row.
		key := "memory"
		if !cpus.IsEmpty() || slices.ContainsFunc(devices, func(d device) bool { return d.LocalityKnown() && d.NUMA[0] == numa.ID }) {
			key = strconv.Itoa(numa.ID)
		}
		r := f.row(label, key)
		r.numa, r.cpus, rowOf[numa.ID] = append(r.numa, numa.ID), cpus, r
	}
	// NUMA nodes need not be numbered in the order of their sockets.
	firstSocket := func(b *band) int {
		numa := node.NUMA[node.NUMAIndex(b.rows[0].numa[0])]
		return slices.Min(append([]int{len(node.Sockets)}, numa.Sockets...))
	}
	slices.SortStableFunc(f.bands, func(a, b *band) int { return firstSocket(a) - firstSocket(b) })
	for _, d := range devices {
		// The bridges are the host bridge, a root port, and then two for each switch.
		group := d.PCI
		if len(d.Bridges) >= 4 {
			group = d.Bridges[2]
		}
		if d.LocalityKnown() {
			rowOf[d.NUMA[0]].devices.Add(group, d)
		} else {
			f.row("Unknown locality", "devices").devices.Add(group, d)
		}
	}
	return f
}

// devicesOf returns the cards and GPUs in PCI order.
func devicesOf(node *topology.Node) (devices []device) {
	firstPort := 0
	for i, card := range node.Cards {
		devices = append(devices, device{card.Attachment, &node.Cards[i], firstPort})
		firstPort += len(card.Ports)
	}
	for i, gpu := range node.GPUs {
		devices = append(devices, device{gpu.Attachment, nil, i})
	}
	slices.SortStableFunc(devices, func(a, b device) int { return cmp.Compare(a.PCI, b.PCI) })
	return devices
}

// row finds or adds a row, and its band.
func (f *floor) row(label, key string) *row {
	i := slices.IndexFunc(f.bands, func(b *band) bool { return b.label == label })
	if i < 0 {
		i, f.bands = len(f.bands), append(f.bands, &band{label: label})
	}
	b := f.bands[i]
	if i = slices.IndexFunc(b.rows, func(r *row) bool { return r.key == key }); i < 0 {
		i, b.rows = len(b.rows), append(b.rows, &row{key: key})
	}
	return b.rows[i]
}

// rowFor finds or adds the narrowest row that holds all of a rank's CPUs.
func (f *floor) rowFor(cpus cpuset.Set) *row {
	for _, b := range f.bands {
		var all cpuset.Set
		for _, r := range b.rows {
			if r.cpus.Covers(cpus) {
				return r
			}
			all = cpuset.Union(all, r.cpus)
		}
		if all.Covers(cpus) {
			return f.row(b.label, "ranks")
		}
	}
	return f.row("Across sockets", "ranks")
}

func (r *row) height() int {
	return max(rankHeight+2, len(r.ranks)*(rankHeight+pad)+pad, r.devicesHeight())
}

func (r *row) devicesHeight() int {
	height := -pad
	for _, group := range r.devices.All() {
		height += groupHeight(group) + pad
	}
	return height
}

// isFramed reports whether a switch joins the devices. A card or GPU may have one of its own inside, which joins it to nothing.
func isFramed(group []device) bool { return group[0].PCI != group[len(group)-1].PCI }

func groupHeight(group []device) int {
	height := -pad
	if isFramed(group) {
		height += lineBox + pad/2
	}
	for _, d := range group {
		height += d.height() + pad
	}
	return height
}

func (d device) height() int {
	if d.card == nil {
		return lineBox
	}
	return (1+len(d.card.Ports))*lineBox + 2
}
