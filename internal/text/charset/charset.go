// Package charset turns text as editors save it into UTF-8. It opens no file, so the planner's parsers may use it.
package charset

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// Decode drops a byte-order mark and turns UTF-16 that has one into UTF-8.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fault.BadInput.Errorf("cannot decode the text (%w); save it as UTF-8", err)
	}
	return text, nil
}

// NewReader is Decode as a stream, which spares a large file its copy.
func NewReader(data []byte) io.Reader {
	return transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))
}
