package picture

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Node draws a host, and tells for each NUMA node how far its nearest live ports are.
func Node(w io.Writer, host string, node *topology.Node, now time.Time) error {
	title := host + ": " + report.Hardware(node)
	c := newCanvas(title)
	key := newLegend(c)
	key.line("", "local card")
	key.lights()
	key.label(0, "Hover for details.")
	f := newFloor(node)
	f.draw(c, nodeOverlay{node.Ports()}, now)
	for _, b := range f.bands {
		for _, r := range b.rows {
			if !r.cpus.IsEmpty() {
				f.drawReach(c, r)
			}
		}
	}
	noteEstimates(c, node)
	return c.writeTo(w, title)
}

// drawReach joins a row to its local cards, and names its nearest live devices.
func (f *floor) drawReach(c *canvas, r *row) {
	var nearest []string
	least := topology.UnknownDistance
	for p, port := range f.node.Ports() {
		if !port.Alive() || f.node.WhyUnfit(port) != "" {
			continue
		}
		if slices.Contains(port.Card.NUMA, r.numa[0]) {
			c.link("", rowRight, r.middle(), cardX, f.portY[p], 1.5)
		}
		switch distance := f.distance(r, port.Card); {
		case !distance.Known():
		case !least.Known() || distance < least:
			least, nearest = distance, []string{port.Device}
		case distance == least:
			nearest = append(nearest, port.Device)
		}
	}
	if least.Known() {
		c.text("end", rowRight-10, r.middle()-8, "nearest live port at distance "+report.Distance(f.node, least))
		c.text("faint end", rowRight-10, r.middle()+8, clip(strings.Join(slices.Compact(nearest), ", "), 34))
	}
}

type nodeOverlay struct{ ports []topology.PortRef }

func (o nodeOverlay) portStatus(c *canvas, p, y int) {
	status := o.ports[p].Fabric.Network.Title()
	if o.ports[p].BondMembers > 0 {
		status += " bond"
	}
	if rate := o.ports[p].Rate; rate.Known() {
		status += " " + rate.String()
	}
	c.text("faint end", statusRight, y, clip(status, 21))
}

func (nodeOverlay) excludes(int) bool      { return false }
func (nodeOverlay) portHover(int) []string { return nil }
func (nodeOverlay) gpuStatus(int) string   { return "" }
