package picture

import (
	"fmt"
	"io"

	"github.com/railyard-hpc/railyard/internal/diagnose/cabling"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

const (
	hostsWidth = 250
	cableRow   = 24
	// letterWidth is enough for a capital of the small font.
	letterWidth = 7
)

// Cabling draws hosts against rails, with the leaf in each cell. Hosts that
// are cabled alike share a row, so that a host with a fault stands out below them.
func Cabling(w io.Writer, found *cabling.Report) error {
	const title = "Hosts, rails and their leaf switches"
	c := newCanvas(title)
	for _, fabric := range found.Fabrics {
		c.paragraph("faint", fabric.Summary())
	}
	findings, _ := found.Folded()
	for _, finding := range findings {
		if finding.ID.IsWrongCable() {
			c.paragraph("strong dead", finding.Host+": "+finding.Fix)
		} else {
			c.paragraph("held", finding.String())
		}
	}
	for _, build := range found.Builds {
		c.build(build)
	}
	return c.writeTo(w, title)
}

func (c *canvas) build(build *cabling.Build) {
	width := min(200, (pageWidth-2*margin-hostsWidth)/len(build.Rails))
	letters := max(2, (width-8)/letterWidth)
	c.y += cableRow
	for i, rail := range build.Rails {
		c.text("strong", margin+hostsWidth+i*width+4, c.y, clip(build.RailName(rail), letters))
	}
	c.y += cableRow / 2
	var rows lists.Groups[string, *cabling.Host]
	for _, host := range build.Hosts {
		var key []byte
		for _, port := range host.Ports {
			if key = fmt.Append(key, uint64(port.Leaf().GUID), " "); port.Fault != "" {
				key = append(key, host.Name...)
			}
		}
		rows.Add(string(key), host)
	}
	for _, hosts := range rows.All() {
		names := lists.Map(hosts, func(host *cabling.Host) string { return host.Name })
		label, middle := report.Hosts(names), c.y+cableRow/2
		c.hover([]string{label}, func() { c.text("", margin, middle, clip(label, hostsWidth/letterWidth)) })
		for i, rail := range build.Rails {
			box, ink, text := cableCell(hosts[0].On(rail))
			c.hover([]string{text}, func() {
				c.rect(box, margin+hostsWidth+i*width, c.y+1, width-3, cableRow-3, 3)
				// Switches' names differ at their ends.
				if runes := []rune(text); len(runes) > letters {
					text = "…" + string(runes[len(runes)-letters+1:])
				}
				c.text(ink, margin+hostsWidth+i*width+4, middle, text)
			})
		}
		c.y += cableRow
	}
}

func cableCell(port *cabling.Port) (box, ink, text string) {
	switch {
	case port == nil:
		return "nowhere", "held", "no link"
	case port.Fault.IsWrongCable():
		return "dead", "faint page", fmt.Sprintf("%s:%d", port.Leaf().SwitchName(), port.Leaf().Port)
	case port.Fault != "":
		return "rank off", "held", port.Leaf().SwitchName() + " " + port.Link
	}
	return "socket", "faint", port.Leaf().SwitchName()
}
