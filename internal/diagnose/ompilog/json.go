package ompilog

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// WriteJSON encodes one rank at a time, as the text of a large job is many times the size of its verdicts.
func (e *Explanation) WriteJSON(w io.Writer) error {
	head := *e
	head.Ranks = nil
	opening, err := report.OpenList(head, "ranks")
	if err != nil {
		return err
	}
	// The writer's first error sticks, and Flush returns it.
	out := bufio.NewWriter(w)
	out.Write(opening)
	separator := report.ItemIndent
	for _, rank := range e.Ranks {
		line, err := json.Marshal(rank)
		if err != nil {
			return err
		}
		out.WriteString(separator)
		out.Write(line)
		separator = "," + report.ItemIndent
	}
	out.WriteString(report.CloseList)
	return out.Flush()
}
