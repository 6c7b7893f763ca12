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
)

// The heights.
const (
	pad          = 6
	rankHeight   = 36
	cardHeader   = 22
	portHeight   = 22
	gpuHeight    = 22
	switchHeader = 20
)

// floor is the floor plan of a node: what goes in which band and row, and then at what height.
type floor struct {
	node  *topology.Node
	bands []*band
	// rowOf holds the row of each NUMA node, by ID.
	rowOf map[int]*row
	// portY holds the middle of each of node.Ports.
	portY []int
	// gpuY does the same for node.GPUs.
	gpuY []int
}

// band is a socket, or a place for what belongs to no one socket.
type band struct {
	label    string
	isSocket bool
	rows     []*row
	span
}

// row is a NUMA node, or a place for what belongs to no one node.
type row struct {
	key     string
	numa    []int
	cpus    cpuset.Set
	devices []*device
	// switches holds the PCIe switches that join several of the devices.
	switches []pcieSwitch
	// ranks counts the boxes of ranks that the row must have room for.
	ranks int
	span
}

// device is a card or a GPU.
type device struct {
	topology.Attachment
	card *topology.Card
	// firstPort is the position in node.Ports of a card's first port.
	firstPort int
	// gpu is a position in node.GPUs, if card is nil.
	gpu int
	span
}

// pcieSwitch is the frame round the devices behind one switch.
type pcieSwitch struct {
	address string
	span
}

// outerSwitch returns the address of the switch nearest the CPU on the way to the device, or "".
// The path is the host bridge, a root port, and then two bridges for each switch.
func (d *device) outerSwitch() string {
	if len(d.Bridges) < 4 {
		return ""
	}
	return d.Bridges[2]
}

type span struct{ y, height int }

func (s span) middle() int { return s.y + s.height/2 }

func newFloor(node *topology.Node) *floor {
	f := &floor{node: node, rowOf: map[int]*row{}, portY: make([]int, len(node.Ports())), gpuY: make([]int, len(node.GPUs))}
	devices := devicesOf(node)
	order := make([]int, len(node.NUMA))
	for i := range order {
		order[i] = i
	}
	firstSocket := func(i int) int { return slices.Min(append([]int{len(node.Sockets)}, node.NUMA[i].Sockets...)) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(firstSocket(a), firstSocket(b)) })

	homes := node.Homes()
	for _, i := range order {
		numa := node.NUMA[i]
		b := f.band(socketLabel(numa.Sockets), len(numa.Sockets) > 0)
		// Nodes that hold only memory share a row.
		key := "memory"
		if !homes[i].IsEmpty() || slices.ContainsFunc(devices, func(d *device) bool { return d.LocalityKnown() && d.NUMA[0] == numa.ID }) {
			key = strconv.Itoa(numa.ID)
		}
		r := b.row(key)
		r.numa, r.cpus, f.rowOf[numa.ID] = append(r.numa, numa.ID), homes[i], r
	}
	for _, d := range devices {
		var r *row
		if d.LocalityKnown() {
			r = f.rowOf[d.NUMA[0]]
		} else {
			r = f.band("Unknown locality", false).row("devices")
		}
		r.devices = append(r.devices, d)
	}
	return f
}

// devicesOf returns the cards and GPUs in PCI order.
func devicesOf(node *topology.Node) []*device {
	var devices []*device
	firstPort := 0
	for i, card := range node.Cards {
		devices = append(devices, &device{
			Attachment: card.Attachment, card: &node.Cards[i], firstPort: firstPort,
			span: span{height: cardHeader + len(card.Ports)*portHeight + 2},
		})
		firstPort += len(card.Ports)
	}
	for i, gpu := range node.GPUs {
		devices = append(devices, &device{Attachment: gpu.Attachment, gpu: i, span: span{height: gpuHeight}})
	}
	slices.SortStableFunc(devices, func(a, b *device) int { return cmp.Compare(a.PCI, b.PCI) })
	return devices
}

func socketLabel(sockets []int) string {
	if len(sockets) == 0 {
		return "No socket"
	}
	return phrase.Numbered("Socket", sockets)
}

// band finds or adds a band.
func (f *floor) band(label string, isSocket bool) *band {
	i := slices.IndexFunc(f.bands, func(b *band) bool { return b.label == label })
	if i < 0 {
		i, f.bands = len(f.bands), append(f.bands, &band{label: label, isSocket: isSocket})
	}
	return f.bands[i]
}

// row finds or adds a row.
func (b *band) row(key string) *row {
	i := slices.IndexFunc(b.rows, func(r *row) bool { return r.key == key })
	if i < 0 {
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
			return b.row("ranks")
		}
	}
	return f.band("Across sockets", false).row("ranks")
}

// stack gives everything its height, from top down, and returns the lower edge.
func (f *floor) stack(top int) int {
	y := top
	for _, b := range f.bands {
		b.y = y
		y += pad
		for _, r := range b.rows {
			devices := f.stackDevices(r, 0)
			r.span = span{y, max(rankHeight+2, r.ranks*(rankHeight+pad)+pad, devices)}
			f.stackDevices(r, r.middle()-devices/2)
			y += r.height + pad
		}
		b.height = y - b.y
		y += pad
	}
	return y
}

// stackDevices places a row's devices and switches from top down, and returns their height.
func (f *floor) stackDevices(r *row, top int) int {
	var bySwitch lists.Groups[string, *device]
	for _, d := range r.devices {
		bySwitch.Add(cmp.Or(d.outerSwitch(), d.PCI), d)
	}
	y := top
	r.switches = nil
	for address, devices := range bySwitch.All() {
		// A card or GPU may have a switch of its own inside, which joins it to nothing.
		framed, frameTop := devices[0].PCI != devices[len(devices)-1].PCI, y
		if framed {
			y += switchHeader
		}
		for _, d := range devices {
			f.place(d, y)
			y += d.height + pad
		}
		if framed {
			r.switches = append(r.switches, pcieSwitch{address, span{frameTop, y - pad/2 - frameTop}})
			y += pad / 2
		}
	}
	return y - pad - top
}

func (f *floor) place(d *device, y int) {
	if d.y = y; d.card == nil {
		f.gpuY[d.gpu] = d.middle()
		return
	}
	for p := range d.card.Ports {
		f.portY[d.firstPort+p] = y + cardHeader + p*portHeight + portHeight/2
	}
}
