package picture

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// draw adds the sockets, NUMA nodes, cards, ports, GPUs and ranks below what is there.
func (f *floor) draw(c *canvas, now time.Time) {
	var rows []*row
	c.y += pad
	for _, b := range f.bands {
		class, height := "nowhere", pad
		if strings.HasPrefix(b.label, "Socket") {
			class = "socket"
		}
		for _, r := range b.rows {
			height += r.height() + pad
		}
		c.rect(class, margin, c.y, pageWidth-2*margin, height, 8)
		lines := report.Lines(b.label, 10)
		for i, line := range lines {
			c.text("strong", margin+10, c.y+height/2+(2*i+1-len(lines))*8, clip(line, 10))
		}
		c.y += pad
		for _, r := range b.rows {
			r.top, rows = c.y, append(rows, r)
			f.drawRow(c, r)
			f.drawDevices(c, r, now)
			c.y += r.height() + pad
		}
		c.y += pad
	}
	// Links come last, as they may end at a port further down.
	for _, r := range rows {
		if f.job != nil {
			f.drawRanks(c, r)
		} else if !r.cpus.IsEmpty() {
			f.drawReach(c, r.numa[0], r.top+r.height()/2)
		}
	}
	if f.node.DistancesEstimated() && len(f.ports) > 0 {
		c.paragraph("faint", "~ Estimated from the tree: the firmware gives no distance matrix.")
	}
}

func (f *floor) drawRow(c *canvas, r *row) {
	height := r.height()
	middle := r.top + height/2
	switch r.key {
	case "ranks":
		c.text("faint", rowX+10, middle, "several NUMA nodes")
		return
	case "devices":
		c.text("faint", rowX+10, middle, "The firmware does not say where these are plugged in.")
		return
	}
	name, cpus := "NUMA "+phrase.Ranges(r.numa), "no CPUs of its own"
	if !r.cpus.IsEmpty() {
		cpus = "CPUs " + r.cpus.String()
	}
	lines := []string{name + ": " + cpus}
	for _, port := range f.ports {
		lines = append(lines, "distance to "+port.Name()+": "+report.Distance(f.node, f.distance(r.numa[0], port)))
	}
	c.hover(lines, func() {
		c.rect("box", rowX, r.top, rowRight-rowX, height, 6)
		c.text("strong", rowX+10, middle-8, clip(name, 16))
		c.text("faint", rowX+10, middle+8, clip(cpus, 21))
	})
}

func (f *floor) distance(numa int, to topology.PortRef) topology.Distance {
	return f.node.DistanceTo(f.node.NUMAIndex(numa), to.Card.Attachment)
}

func (f *floor) drawDevices(c *canvas, r *row, now time.Time) {
	top := r.top + (r.height()-r.devicesHeight())/2
	for address, group := range r.devices.All() {
		y := top
		if isFramed(group) {
			c.rect("switch", cardX-pad/2, y, cardWidth+pad, groupHeight(group), 8)
			c.text("faint", cardX+10, y+lineBox/2, clip("PCIe switch "+address, 40))
			y += lineBox
		}
		for _, d := range group {
			if d.card == nil {
				f.drawGPU(c, d.position, y)
			} else {
				f.drawCard(c, d, y, now)
			}
			y += d.height() + pad
		}
		top += groupHeight(group) + pad
	}
}

func (f *floor) drawGPU(c *canvas, g, top int) {
	gpu, y := f.node.GPUs[g], top+lineBox/2
	f.gpuY[g] = y
	name, users := fmt.Sprintf("GPU %d", gpu.Index), ""
	if f.job != nil {
		users, _ = f.job.users(func(seat *placement.Seat) bool { return slices.Contains(seat.GPUs, g) })
	}
	c.hover([]string{fmt.Sprintf("%s: %s at %s, NUMA node %s", name, gpu.Vendor, gpu.PCI, report.Locality(gpu.Attachment)), users}, func() {
		c.rect("gpu", cardX, top, cardWidth, lineBox, 6)
		c.text("strong", cardX+10, y, name)
		c.text("faint", cardX+66, y, clip(gpu.PCI, 16))
		c.text("faint end", cardRight, y, clip(users, 15))
	})
}

func (f *floor) drawCard(c *canvas, d device, top int, now time.Time) {
	c.rect("box", cardX, top, cardWidth, d.height(), 6)
	name, y := "Card ", top+lineBox/2
	if slices.ContainsFunc(d.card.Ports, func(port topology.Port) bool { return port.Cable != 0 }) {
		name = "½ card "
	}
	c.text("faint", cardX+10, y+1, clip(name+d.PCI, 21))
	switch {
	case len(d.NUMA) > 1:
		c.text("faint end", cardRight, y+1, clip("NUMA "+phrase.Ranges(d.NUMA), 18))
	case d.card.Link.Known():
		c.text("faint end", cardRight, y+1, fmt.Sprintf("PCIe %.0f Gb/s raw", float64(d.card.Link)))
	}
	for i := range d.card.Ports {
		p := d.position + i
		f.portY[p] = y + (i+1)*lineBox
		c.hover(f.describePort(p, now), func() { f.drawPort(c, p) })
	}
}

func (f *floor) drawPort(c *canvas, p int) {
	port, y := f.ports[p], f.portY[p]
	background, light, trouble := "hit", "up", ""
	switch {
	case !port.Alive():
		background, light, trouble = "wash", "dead", "✕ "+string(port.State)
		if port.State == topology.StateUnknown {
			trouble = "✕ no LID"
		}
	case f.node.WhyUnfit(port) != "":
		light, trouble = "held", "not for jobs"
	case port.Drain != nil:
		light, trouble = "held", "drained"
	case port.ExcludedBy != "" || f.job != nil && f.job.layout.Unusable[p].Reason() == placement.Excluded:
		light, trouble = "held", "excluded"
	case port.State != topology.Active:
		light = "idle"
	}
	c.rect(background, cardX+2, y-lineBox/2+1, cardWidth-4, lineBox-2, 4)
	c.dot(light, cardX+14, y)
	c.text("strong", cardX+24, y, clip(port.Name(), 14))
	switch {
	case trouble != "":
		c.text("strong end "+light, cardRight, y, trouble)
	case f.job != nil:
		f.job.drawLoad(c, p, y)
	default:
		c.text("faint end", cardRight, y, clip(describeLink(port), 21))
	}
}

func (f *floor) describePort(p int, now time.Time) []string {
	port := f.ports[p]
	lines := append([]string{
		fmt.Sprintf("%s: state %s, %s, rate %v", port.Name(), port.State, port.Fabric, port.Rate),
		fmt.Sprintf("card %s, PCIe link %v, NUMA node %s", cmp.Or(port.Card.PCI, "without a slot"), port.Card.Link, report.Locality(port.Card.Attachment)),
	}, report.Remarks(f.node, port, now)...)
	if f.job != nil {
		lines = append(lines, f.job.explainPort(p, port.Name())...)
	}
	return lines
}

// sample is a kind of line in a legend.
type sample struct{ class, meaning string }

// legend adds a line that explains the given lines, and the ports' lights.
func (c *canvas) legend(lines ...sample) {
	x, y := margin, c.y+lineHeight/2+2
	for i, s := range append(lines, sample{"up", "active"}, sample{"dead", "down"}, sample{"held", "drained or excluded"}, sample{"idle", "state unknown"}) {
		if i < len(lines) {
			c.link(s.class, x, y, x+28, y, 2)
			x += 20
		} else {
			c.dot(s.class, x+4, y)
		}
		c.text("faint", x+14, y, s.meaning)
		x += len(s.meaning)*11/2 + 40
	}
	c.y += lineHeight + 4
}
