package mapping

import (
	"errors"
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxLineBytes is far more than the longest list of hosts or slots needs.
const maxLineBytes = 1 << 20

// eachLine calls parse for each line that is more than blanks and a comment,
// with single spaces between its words and none round =, a colon or a comma.
func eachLine(data []byte, parse func(line string) error) error {
	data, err := charset.Decode(data)
	if err != nil {
		return err
	}
	number := 0
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n") {
		if number++; len(line) > maxLineBytes {
			return fault.TooLarge.Errorf("line %d is longer than the limit of %d MiB; check that it is the right file", number, maxLineBytes>>20)
		}
		line, _, _ = strings.Cut(line, "#")
		line, _, _ = strings.Cut(line, "//")
		if line = tighten(line); line == "" {
			continue
		}
		if err := parse(line); err != nil {
			if errors.Is(err, fault.TooLarge) {
				return fmt.Errorf("line %d: %w", number, err)
			}
			// The cause is not wrapped: a mistake in a file is never fault.Invalid, which is a wrong call.
			return fault.BadInput.Errorf("line %d: %s", number, err.Error())
		}
	}
	return nil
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
