// Package report writes nodes, plans and explanations as tables for people and as JSON.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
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

// OpenList returns head as JSON does, but with one more field at its end: a list that is left open,
// so that a caller can stream one too long to hold. Each item goes after ItemIndent, and CloseList ends the document.
func OpenList[T any](head T, field string) ([]byte, error) {
	var text bytes.Buffer
	if err := JSON(&text, head); err != nil {
		return nil, err
	}
	return fmt.Appendf(bytes.TrimSuffix(text.Bytes(), []byte("\n}\n")), ",\n  %q: [", field), nil
}

// The text that goes with OpenList.
const (
	ItemIndent = "\n    "
	CloseList  = "\n  ]\n}\n"
)
