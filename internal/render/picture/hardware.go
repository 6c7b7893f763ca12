package picture

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// overlay is what a kind of picture adds to the hardware.
type overlay interface {
	// portStatus draws the right half of the line of the live port at position p.
	portStatus(c *canvas, p, y int)
	// excludes reports whether a job leaves out the port at position p.
	excludes(p int) bool
	portHover(p int) []string
	gpuStatus(gpu int) string
}

const (
	statusX     = cardX + 142
	statusRight = cardX + cardWidth - 8
)

// draw adds the sockets, NUMA nodes, cards, ports and GPUs below what is there.
func (f *floor) draw(c *canvas, over overlay, now time.Time) {
	c.y = f.stack(c.y + pad)
	ports := f.node.Ports()
	for _, b := range f.bands {
		class := "nowhere"
		if b.isSocket {
			class = "socket"
		}
		c.rect(class, margin, b.y, pageWidth-2*margin, b.height, 8)
		lines := report.Lines(b.label, 10)
		for i, line := range lines {
			c.text("strong", margin+10, b.middle()+(2*i+1-len(lines))*8, clip(line, 10))
		}
		for _, r := range b.rows {
			f.drawRow(c, r, ports)
			for _, s := range r.switches {
				c.rect("switch", cardX-pad/2, s.y, cardWidth+pad, s.height, 8)
				c.text("faint", cardX+10, s.y+switchHeader/2, clip("PCIe switch "+s.address, 40))
			}
			for _, d := range r.devices {
				if d.card == nil {
					f.drawGPU(c, d, over)
					continue
				}
				drawCard(c, d)
				for p := d.firstPort; p < d.firstPort+len(d.card.Ports); p++ {
					c.hover(append(describePort(f.node, ports[p], now), over.portHover(p)...), func() { f.drawPort(c, ports[p], p, over) })
				}
			}
		}
	}
}

func (f *floor) drawRow(c *canvas, r *row, ports []topology.PortRef) {
	if len(r.numa) == 0 {
		if r.ranks > 0 {
			c.text("faint", rowX+10, r.middle(), "several NUMA nodes")
		} else {
			c.text("faint", rowX+10, r.middle(), "The firmware does not say where these are plugged in.")
		}
		return
	}
	name, cpus := "NUMA "+phrase.Ranges(r.numa), "no CPUs of its own"
	if !r.cpus.IsEmpty() {
		cpus = "CPUs " + r.cpus.String()
	}
	lines := []string{name + ": " + cpus}
	for _, port := range ports {
		lines = append(lines, "distance to "+port.Name()+": "+report.Distance(f.node, f.distance(r, port.Card)))
	}
	c.hover(lines, func() {
		c.rect("box", rowX, r.y, rowRight-rowX, r.height, 6)
		c.text("strong", rowX+10, r.middle()-8, clip(name, 16))
		c.text("faint", rowX+10, r.middle()+8, clip(cpus, 21))
	})
}

func (f *floor) distance(from *row, to *topology.Card) topology.Distance {
	return f.node.DistanceTo(f.node.NUMAIndex(from.numa[0]), to.Attachment)
}

func (f *floor) drawGPU(c *canvas, d *device, over overlay) {
	gpu := f.node.GPUs[d.gpu]
	name, status := fmt.Sprintf("GPU %d", gpu.Index), over.gpuStatus(d.gpu)
	c.hover([]string{fmt.Sprintf("%s: %s at %s, NUMA node %s", name, gpu.Vendor, gpu.PCI, report.Locality(gpu.Attachment)), status}, func() {
		c.rect("gpu", cardX, d.y, cardWidth, d.height, 6)
		c.text("strong", cardX+10, d.middle(), name)
		c.text("faint", cardX+66, d.middle(), clip(gpu.PCI, 16))
		c.text("faint end", statusRight, d.middle(), clip(status, 15))
	})
}

func drawCard(c *canvas, d *device) {
	c.rect("box", cardX, d.y, cardWidth, d.height, 6)
	name := "Card "
	if slices.ContainsFunc(d.card.Ports, func(port topology.Port) bool { return port.Cable != 0 }) {
		name = "½ card "
	}
	c.text("faint", cardX+10, d.y+cardHeader/2+1, clip(name+d.PCI, 21))
	switch {
	case len(d.NUMA) > 1:
		c.text("faint end", statusRight, d.y+cardHeader/2+1, clip("NUMA "+phrase.Ranges(d.NUMA), 18))
	case d.card.Link.Known():
		c.text("faint end", statusRight, d.y+cardHeader/2+1, fmt.Sprintf("PCIe %.0f Gb/s raw", float64(d.card.Link)))
	}
}

func (f *floor) drawPort(c *canvas, port topology.PortRef, p int, over overlay) {
	y := f.portY[p]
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
	case port.ExcludedBy != "" || over.excludes(p):
		light, trouble = "held", "excluded"
	case port.State != topology.Active:
		light = "idle"
	}
	c.rect(background, cardX+2, y-portHeight/2+1, cardWidth-4, portHeight-2, 4)
	c.dot(light, cardX+14, y)
	c.text("strong", cardX+24, y, clip(port.Name(), 14))
	if trouble != "" {
		c.text("strong end "+light, statusRight, y, trouble)
	} else {
		over.portStatus(c, p, y)
	}
}

func describePort(node *topology.Node, port topology.PortRef, now time.Time) []string {
	lines := []string{
		fmt.Sprintf("%s: state %s, %s, rate %v", port.Name(), port.State, port.Fabric, port.Rate),
		fmt.Sprintf("card %s, PCIe link %v, NUMA node %s", cmp.Or(port.Card.PCI, "without a slot"), port.Card.Link, report.Locality(port.Card.Attachment)),
	}
	return slices.Concat(lines, report.Cabling(node, port), report.Remarks(port, now))
}

// legend adds a line of samples, and what each means.
type legend struct {
	*canvas
	x int
}

func newLegend(c *canvas) *legend {
	c.y += lineHeight + 4
	return &legend{c, margin}
}

func (l *legend) middle() int { return l.y - lineHeight/2 - 2 }

func (l *legend) line(class, meaning string) {
	l.link(class, l.x, l.middle(), l.x+28, l.middle(), 2)
	l.label(34, meaning)
}

func (l *legend) light(class, meaning string) {
	l.dot(class, l.x+4, l.middle())
	l.label(14, meaning)
}

func (l *legend) label(indent int, text string) {
	l.text("faint", l.x+indent, l.middle(), text)
	l.x += indent + len(text)*11/2 + 26
}

func (l *legend) lights() {
	l.light("up", "active")
	l.light("dead", "down")
	l.light("held", "drained or excluded")
	l.light("idle", "state unknown")
}

func noteEstimates(c *canvas, node *topology.Node) {
	if node.DistancesEstimated() && len(node.Cards) > 0 {
		c.paragraph("faint", "~ Estimated from the tree: the firmware gives no distance matrix.")
	}
}
