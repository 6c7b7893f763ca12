package ompilog

import (
	"encoding/json"
	"io"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// WriteJSON encodes one rank at a time, as the text of a large job is many times the size of its verdicts.
func (e *Explanation) WriteJSON(w io.Writer) error {
	head := *e
	head.Ranks = nil
	return report.JSONWithRanks(w, head, func(yield func([]byte, error) bool) {
		for _, rank := range e.Ranks {
			if !yield(json.Marshal(rank)) {
				return
			}
		}
	})
}
