package cli

import (
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// progressBar redraws one line of a terminal. A nil one does nothing.
type progressBar struct {
	mu          sync.Mutex
	out         io.Writer
	done, total int
}

// newProgressBar returns nil unless w is a terminal.
func newProgressBar(w io.Writer, total int) *progressBar {
	if !report.IsTerminal(w) {
		return nil
	}
	return &progressBar{out: w, total: total}
}

func (p *progressBar) step() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	const width, redraws = 40, 200
	if p.done++; p.done*redraws/p.total != (p.done-1)*redraws/p.total {
		fmt.Fprintf(p.out, "\r[%-*s] %d of %d", width, strings.Repeat("#", p.done*width/p.total), p.done, p.total)
	}
}

func (p *progressBar) clear() {
	if p != nil {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
