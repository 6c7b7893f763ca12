package phrase

import (
	"strings"
	"testing"
	"time"
)

func TestWording(t *testing.T) {
	for want, got := range map[string]string{
		"0 ranks":                        Count(0, "rank"),
		"1 rank":                         Count(1, "rank"),
		"0-2,8":                          Ranges([]int{8, 1, 0, 2, 1}),
		"socket 1":                       Numbered("socket", []int{1}),
		"sockets 0-1":                    Numbered("socket", []int{0, 1}),
		"":                               List(nil),
		"a":                              List([]string{"a"}),
		"a, b and c":                     List([]string{"a", "b", "c"}),
		"a, b, c, d, e, f, g and 2 more": List(strings.Fields("a b c d e f g h i")),
		"One. Two.":                      Sentences("", "One.", "", "Two."),
		"0 seconds":                      Duration(-time.Hour),
		"119 seconds":                    Duration(119 * time.Second),
		"2 minutes":                      Duration(2 * time.Minute),
		"47 hours":                       Duration(47 * time.Hour),
		"2 days":                         Duration(48 * time.Hour),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
