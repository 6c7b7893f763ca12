// Package picture draws nodes and plans as SVG: a band for each socket, with its
// NUMA nodes and ranks on the left and its cards on the right, so that a link
// that leaves its socket is seen to leave its band.
package picture

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

// The picture paints its own background, so it reads on any page. Colours are
// plain rules, not variables, which viewers other than browsers lack.
const style = `
text{font:12px system-ui,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-size:17px;font-weight:600}.strong{font-weight:600}.end{text-anchor:end}
.faint{fill:#59636e;font-size:11px}
.page{fill:#fff}.socket{fill:#f1f3f6}.nowhere{fill:none;stroke:#818b98;stroke-dasharray:5 4}
.box{fill:#fff;stroke:#c5ccd4}.gpu{fill:#f3ecff;stroke:#c3a6f0}.hit{fill:#fff;fill-opacity:0}
.rank{fill:#ddf0ff;stroke:#0969da}.rank.off{fill:#fff1e0;stroke:#c75300}.rank.unsure{fill:#f1f3f6;stroke:#6e7781}
.link{fill:none;stroke:#0969da}.link.off{stroke:#c75300;stroke-dasharray:7 4}.link.unsure{stroke:#6e7781;stroke-dasharray:2 4}
.link.togpu{stroke:#8250df}.switch{fill:#e4e8ed;stroke:#818b98}
.track{fill:#e4e8ed}.load{fill:#0969da}
.up{fill:#1a7f37}.idle{fill:#818b98}.held{fill:#9a6700}.dead{fill:#cf222e}.wash{fill:#ffe3e1}
.hover:hover .link{stroke-width:5}.hover:hover .rank{stroke-width:2}.hover:hover .hit{fill:#818b98;fill-opacity:.18}
@media (prefers-color-scheme:dark){
text{fill:#e6edf3}.faint{fill:#9da7b3}
.page{fill:#0d1117}.socket{fill:#1b222c}.box{fill:#0d1117;stroke:#3d444d}.gpu{fill:#271d3d;stroke:#7a55c0}
.rank{fill:#102a4c;stroke:#58a6ff}.rank.off{fill:#3a2210;stroke:#f0883e}.rank.unsure{fill:#1b222c;stroke:#9da7b3}
.link{stroke:#58a6ff}.link.off{stroke:#f0883e}.link.unsure{stroke:#9da7b3}
.link.togpu{stroke:#ab7df8}.switch{fill:#2a313c}
.track{fill:#2a313c}.load{fill:#58a6ff}
.up{fill:#3fb950}.idle{fill:#9da7b3}.held{fill:#e3b341}.dead{fill:#ff7b72}.wash{fill:#42191c}
}
`

const (
	pageWidth  = 920
	margin     = 20
	lineHeight = 18
	// lineLength is how many characters of any common font fit across the page.
	lineLength = 120
)

// canvas collects a picture from the top down. All text enters through escape.
type canvas struct {
	body bytes.Buffer
	// y is the lower edge of what has been drawn.
	y int
}

func escape(text string) string { return html.EscapeString(report.Printable(text)) }

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(&c.body, format+"\n", args...) }

func (c *canvas) rect(class string, x, y, width, height, radius int) {
	c.printf(`<rect class="%s" x="%d" y="%d" width="%d" height="%d" rx="%d"/>`, class, x, y, width, height, radius)
}

func (c *canvas) dot(class string, x, y int) {
	c.printf(`<circle class="%s" cx="%d" cy="%d" r="4"/>`, class, x, y)
}

// text is centred on y.
func (c *canvas) text(class string, x, y int, text string) {
	c.printf(`<text class="%s" x="%d" y="%d">%s</text>`, class, x, y+4, escape(text))
}

func (c *canvas) link(class string, x1, y1, x2, y2 int, weight float64) {
	bend := (x1 + x2) / 2
	c.printf(`<path class="link %s" stroke-width="%.1f" d="M%d %dC%d %d %d %d %d %d"/>`, class, weight, x1, y1, bend, y1, bend, y2, x2, y2)
}

// hover groups what draw adds, and shows the lines while the pointer is over it.
func (c *canvas) hover(lines []string, draw func()) {
	c.printf(`<g class="hover"><title>%s</title>`, strings.Join(lists.Map(lines, escape), "\n"))
	draw()
	c.printf(`</g>`)
}

// paragraph adds wrapped text below what is there.
func (c *canvas) paragraph(class, text string) {
	for _, line := range report.Lines(text, lineLength) {
		c.text(class, margin, c.y+lineHeight/2, line)
		c.y += lineHeight
	}
}

// newCanvas starts a picture with its title.
func newCanvas(title string) *canvas {
	c := &canvas{y: margin}
	for _, line := range report.Lines(title, lineLength*2/3) {
		c.text("title", margin, c.y+10, line)
		c.y += 26
	}
	return c
}

func (c *canvas) writeTo(w io.Writer, label string) error {
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" aria-label="%[3]s">
<style>%[4]s</style>
<rect class="page" width="%[1]d" height="%[2]d" rx="8"/>
%[5]s</svg>
`, pageWidth, c.y+margin, escape(label), style, c.body.Bytes())
	return err
}

// clip shortens text to a number of characters. The hover text has all of it.
func clip(text string, length int) string {
	runes := []rune(text)
	if len(runes) <= length {
		return text
	}
	short := string(runes[:length-1])
	// Half a number would read as another number.
	if comma := strings.LastIndexByte(short, ','); comma > 0 {
		short = short[:comma+1]
	}
	return short + "…"
}
