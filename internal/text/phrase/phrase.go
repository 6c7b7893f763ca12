// Package phrase words numbers, lists and ages, so that every message does it alike.
package phrase

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

func plural(noun string, n int) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

// Count writes "1 rank" or "2 ranks".
func Count(n int, noun string) string { return strconv.Itoa(n) + " " + plural(noun, n) }

// Ranges folds numbers in any order, such as ranks or NUMA nodes, into "0-3,8".
func Ranges(numbers []int) string {
	return cpuset.FormatList(slices.Compact(slices.Sorted(slices.Values(numbers))))
}

// Numbered writes "socket 1" or "sockets 0-1".
func Numbered(noun string, numbers []int) string {
	return plural(noun, len(numbers)) + " " + Ranges(numbers)
}

// List writes "a, b and c", and cuts a long list short.
func List(items []string) string {
	const most = 8
	if len(items) > most {
		items = append(items[:most-1:most-1], fmt.Sprintf("%d more", len(items)-most+1))
	}
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

// Sentences joins those that are not empty.
func Sentences(all ...string) string {
	return strings.Join(lists.Where(all, func(sentence string) bool { return sentence != "" }), " ")
}

// Duration writes a length of time as people say it: "40 seconds", "3 hours".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return Count(int(d/day), "day")
	case d >= 2*time.Hour:
		return Count(int(d/time.Hour), "hour")
	case d >= 2*time.Minute:
		return Count(int(d/time.Minute), "minute")
	default:
		return Count(int(max(d, 0)/time.Second), "second")
	}
}
