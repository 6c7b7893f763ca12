package report

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Tone is what a piece of text means at a glance. Its words must say the same without colour.
type Tone string

// The tones, as the parameters of their terminal escapes.
const (
	Plain   Tone = ""
	Strong  Tone = "1"
	Faint   Tone = "2"
	Bad     Tone = "31"
	Good    Tone = "32"
	Caution Tone = "33"
)

// Page writes text for people: printable, within Width, and in colour only on a terminal.
// Flush reports the first error of any write.
type Page struct {
	out    *bufio.Writer
	colour bool
}

// NewPage returns a page that writes to w.
func NewPage(w io.Writer) *Page {
	return &Page{out: bufio.NewWriter(w), colour: IsTerminal(w) && os.Getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether w is a terminal that understands escapes.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Flush ends the page.
func (p *Page) Flush() error { return p.out.Flush() }

// Gap writes an empty line.
func (p *Page) Gap() { p.write("\n") }

// Paragraph writes text, wrapped and indented under the end of its prefix.
func (p *Page) Paragraph(tone Tone, prefix, text string) {
	for line := range strings.Lines(Wrap(prefix, text)) {
		p.write(p.paint(tone, strings.TrimSuffix(line, "\n")) + "\n")
	}
}

// Textf writes a plain paragraph.
func (p *Page) Textf(format string, args ...any) {
	p.Paragraph(Plain, "", fmt.Sprintf(format, args...))
}

// Verbatim writes a line that is to be copied, and so is not wrapped.
func (p *Page) Verbatim(line string) { p.write(Printable(line) + "\n") }

func (p *Page) write(text string) {
	_, _ = p.out.WriteString(text) // the writer keeps its error for Flush
}

func (p *Page) paint(tone Tone, text string) string {
	if !p.colour || tone == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}
