package report

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Width is the number of columns that text for people keeps within.
const Width = 80

// Printable spells out the characters of other people's text that a terminal
// would obey rather than show, such as escapes, line ends and direction marks.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, hidden) {
		return text
	}
	var shown strings.Builder
	for _, r := range text {
		if hidden(r) {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

func hidden(r rune) bool { return !unicode.IsGraphic(r) }

// Wrap returns text as printable lines within Width. The first starts with
// prefix, and the others are indented as far.
func Wrap(prefix, text string) string {
	indent := columns(prefix)
	return prefix + strings.Join(Lines(text, Width-indent), "\n"+strings.Repeat(" ", indent)) + "\n"
}

// Lines breaks text into printable lines of at most that many columns: at spaces,
// or after the commas of a list that is too long for a line. A longer word stays whole.
func Lines(text string, most int) []string {
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		word = Printable(word)
		pieces := []string{word}
		if columns(word) > most {
			pieces = strings.SplitAfter(word, ",")
		}
		gap := " "
		for _, piece := range pieces {
			switch last := &lines[len(lines)-1]; {
			case *last == "":
				*last = piece
			case columns(*last)+len(gap)+columns(piece) <= most:
				*last += gap + piece
			default:
				lines = append(lines, piece)
			}
			gap = ""
		}
	}
	return lines
}

// columns is how wide a terminal shows printable text.
func columns(text string) int {
	total := 0
	for _, r := range text {
		if r < utf8.RuneSelf {
			total++
			continue
		}
		switch kind := width.LookupRune(r).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			total += 2
		case !unicode.Is(unicode.Mn, r):
			total++
		}
	}
	return total
}
