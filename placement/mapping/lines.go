package mapping

import (
	"bufio"
	"bytes"
	"errors"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxLineBytes is far more than the longest list of hosts or slots needs.
const maxLineBytes = 1 << 20

// eachLine calls parse for each line that is more than blanks and a comment,
// with single spaces between its words and none round =, a colon or a comma.
func eachLine(data []byte, parse func(line string) error) error {
	lines := bufio.NewScanner(charset.NewReader(data))
	lines.Buffer(nil, maxLineBytes+len("\r\n"))
	lines.Split(scanLine)
	number := 0
	for lines.Scan() {
		number++
		line, _, _ := strings.Cut(lines.Text(), "#")
		line, _, _ = strings.Cut(line, "//")
		if line = tighten(line); line == "" {
			continue
		}
		if err := parse(line); err != nil {
			kind := fault.BadInput
			if errors.Is(err, fault.TooLarge) {
				kind = fault.TooLarge
			}
			// The cause's own kind is dropped: a mistake in a file is not a wrong call.
			return kind.Errorf("line %d: %s", number, err.Error())
		}
	}
	// Decoding replaces what it cannot read, so only a line's length can end the scan early.
	if lines.Err() != nil {
		return fault.TooLarge.Errorf("line %d is longer than the limit of %d MiB; check that it is the right file", number+1, maxLineBytes>>20)
	}
	return nil
}

// scanLine is bufio.ScanLines that also ends a line at a lone carriage return.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func tighten(line string) string {
	const joiners = "=:,;"
	var text []byte
	for word := range strings.FieldsSeq(line) {
		if len(text) > 0 && strings.IndexByte(joiners, text[len(text)-1]) < 0 && strings.IndexByte(joiners, word[0]) < 0 {
			text = append(text, ' ')
		}
		text = append(text, word...)
	}
	return string(text)
}
