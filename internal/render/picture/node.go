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
	c.legend(sample{"", "local card"})
	newFloor(node).draw(c, now)
	c.paragraph("faint", "Hover over a NUMA node for its distances, or over a port for details.")
	return c.writeTo(w, title)
}

// drawReach joins a NUMA node to its local cards, and names its nearest live devices.
func (f *floor) drawReach(c *canvas, numa, y int) {
	var nearest []string
	least := topology.UnknownDistance
	for p, port := range f.ports {
		if !port.Alive() || f.node.WhyUnfit(port) != "" {
			continue
		}
		if slices.Contains(port.Card.NUMA, numa) {
			c.link("", rowRight, y, cardX, f.portY[p], 1.5)
		}
		if distance := f.distance(numa, port); distance.OrFarthest() < least.OrFarthest() {
			least, nearest = distance, []string{port.Device}
		} else if distance == least {
			nearest = append(nearest, port.Device)
		}
	}
	if least.Known() {
		c.text("end", rowRight-10, y-8, "nearest live port at distance "+report.Distance(f.node, least))
		c.text("faint end", rowRight-10, y+8, clip(strings.Join(slices.Compact(nearest), ", "), 34))
	}
}

func describeLink(port topology.PortRef) string {
	text := port.Fabric.Network.Title()
	if port.BondMembers > 0 {
		text += " bond"
	}
	if port.Rate.Known() {
		text += " " + port.Rate.String()
	}
	return text
}
