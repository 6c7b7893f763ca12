// Package report writes nodes, plans and explanations as tables for people and as JSON.
package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"iter"
)

// JSON writes a value as every command does for --format json.
func JSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// orEmpty makes a list print as [] rather than null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// JSONWithRanks writes head as JSON does, with a last field "ranks" that has a line for each rank.
// The lines are written as they come, so that a job of millions of ranks is never held as text.
func JSONWithRanks[T any](w io.Writer, head T, ranks iter.Seq2[[]byte, error]) error {
	var text bytes.Buffer
	if err := JSON(&text, head); err != nil {
		return err
	}
	// The writer's first error sticks, and Flush returns it.
	out := bufio.NewWriterSize(w, 64<<10)
	out.Write(bytes.TrimSuffix(text.Bytes(), []byte("\n}\n")))
	out.WriteString(",\n  \"ranks\": [")
	separator := "\n    "
	for line, err := range ranks {
		if err != nil {
			return err
		}
		out.WriteString(separator)
		out.Write(line)
		separator = ",\n    "
	}
	out.WriteString("\n  ]\n}\n")
	return out.Flush()
}
