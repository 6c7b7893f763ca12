package report

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// Cell is one entry of a table.
type Cell struct {
	Text string
	Tone Tone
}

// Table is rows of cells under a header. Every row has a cell for each column.
type Table struct {
	Header []string
	Rows   [][]Cell
	// Right is set to align all columns but the first to the right, as for numbers.
	Right bool
}

const (
	gutter = "  "
	// longestWord is the most that a word, such as a URL in a reason, may widen its column.
	longestWord = (Width - len(gutter)) / 2
)

// Table writes a table within Width. Cells that hold lists or sentences wrap;
// columns that still do not fit follow in a further block, beside the first again.
func (p *Page) Table(t Table) {
	header := lists.Map(t.Header, func(title string) Cell { return Cell{title, Strong} })
	rows := append([][]Cell{header}, t.Rows...)
	widths := fit(rows)
	for i, block := range blocks(widths) {
		if i > 0 {
			p.Gap()
		}
		for _, row := range rows {
			p.row(row, block, widths, t.Right)
		}
	}
}

// fit returns the width of each column, after narrowing the widest until all fit. None gets narrower than its title or its longest word.
func fit(rows [][]Cell) []int {
	widths, least := make([]int, len(rows[0])), make([]int, len(rows[0]))
	for r, row := range rows {
		for c, cell := range row {
			width := min(columns(Printable(cell.Text)), Width)
			widths[c] = max(widths[c], width)
			if r == 0 {
				least[c] = width
			}
			for _, piece := range Lines(cell.Text, 1) {
				least[c] = max(least[c], min(columns(piece), longestWord))
			}
		}
	}
	for limit := Width; limit > 0 && lineWidth(widths) > Width; limit-- {
		for c := range widths {
			widths[c] = max(least[c], min(widths[c], limit))
		}
	}
	return widths
}

func lineWidth(widths []int) int {
	total := len(gutter) * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	return total
}

// blocks deals the columns into groups that fit a line, each led by the first column.
func blocks(widths []int) [][]int {
	all, used := [][]int{{0}}, widths[0]
	for c := 1; c < len(widths); c++ {
		if used+len(gutter)+widths[c] > Width && len(all[len(all)-1]) > 1 {
			all, used = append(all, []int{0}), widths[0]
		}
		all[len(all)-1] = append(all[len(all)-1], c)
		used += len(gutter) + widths[c]
	}
	return all
}

// chop breaks a line that has nowhere better to break.
func chop(line string, most int) []string {
	var pieces []string
	start, used := 0, 0
	for i, r := range line {
		if used += columns(string(r)); used > most {
			pieces, start, used = append(pieces, line[start:i]), i, columns(string(r))
		}
	}
	return append(pieces, line[start:])
}

func (p *Page) row(row []Cell, block, widths []int, right bool) {
	cells := make([][]string, len(block))
	for i, c := range block {
		for _, line := range Lines(row[c].Text, widths[c]) {
			cells[i] = append(cells[i], chop(line, widths[c])...)
		}
	}
	height := len(slices.MaxFunc(cells, func(a, b []string) int { return len(a) - len(b) }))
	for n := range height {
		parts := make([]string, len(block))
		for i, c := range block {
			text := ""
			if n < len(cells[i]) {
				text = cells[i][n]
			}
			padding := strings.Repeat(" ", max(0, widths[c]-columns(text)))
			if right && c > 0 {
				parts[i] = padding + p.paint(row[c].Tone, text)
			} else {
				parts[i] = p.paint(row[c].Tone, text) + padding
			}
		}
		p.write(strings.TrimRight(strings.Join(parts, gutter), " ") + "\n")
	}
}
