// Package hostlist reads and writes lists of hosts in Slurm's notation, such as n[01-04,09],m7.
package hostlist

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// MaxHosts is the most hosts that a list or a job may name.
const MaxHosts = 1 << 17

const (
	// maxDigits keeps every number of a range within an int.
	maxDigits    = 18
	maxNameBytes = topology.MaxHostNameLength
)

// Expand returns the names in a list, in its order and with its repeats. Of
// several brackets in one name, the last counts fastest.
func Expand(list string) ([]string, error) {
	names := []string{}
	for text := range Items(list) {
		it, err := parseItem(text)
		if err != nil {
			return nil, err
		}
		if len(names)+it.count() > MaxHosts {
			return nil, fault.TooLarge.Errorf("%.60q names more than the limit of %d hosts; check its ranges", list, MaxHosts)
		}
		names = it.appendNames(names, "")
	}
	for _, name := range names {
		if err := topology.ValidateHostName(name); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// Items yields the parts of a list, split at the commas and blanks outside brackets.
func Items(list string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, inBracket := 0, false
		for i, r := range list {
			switch {
			case r == '[' || r == ']':
				inBracket = r == '['
			case !inBracket && (r == ',' || unicode.IsSpace(r)):
				if i > start && !yield(list[start:i]) {
					return
				}
				start = i + utf8.RuneLen(r)
			}
		}
		if start < len(list) {
			yield(list[start:])
		}
	}
}

// item is one name with its brackets, such as r[1-2]n[01-16].
type item []segment

// segment is fixed text and the bracket after it. An item's last segment has no bracket.
type segment struct {
	text   string
	ranges []numberRange
}

// numberRange is the numbers from first to last, padded with zeros to width.
type numberRange struct{ first, last, width int }

func (r numberRange) padded(n int) string { return fmt.Sprintf("%0*d", r.width, n) }

func parseItem(text string) (item, error) {
	var it item
	shortest := 0
	for rest := text; ; {
		fixed, afterOpen, opened := strings.Cut(rest, "[")
		inside, afterClose, closed := strings.Cut(afterOpen, "]")
		if opened != closed || strings.Contains(fixed, "]") {
			return nil, fault.Invalid.Errorf("the brackets of %.60q do not match; write ranges like n[1-4,7]", text)
		}
		if shortest += len(fixed); shortest > maxNameBytes {
			return nil, fault.Invalid.Errorf("%.60q is longer than the %d bytes that a host name may have", text, maxNameBytes)
		}
		if !opened {
			return append(it, segment{text: fixed}), nil
		}
		ranges, err := parseRanges(inside, text)
		if err != nil {
			return nil, err
		}
		it, rest = append(it, segment{text: fixed, ranges: ranges}), afterClose
		shortest++
	}
}

func parseRanges(inside, item string) ([]numberRange, error) {
	if strings.Count(inside, ",") >= MaxHosts {
		return nil, fault.TooLarge.Errorf("%.60q names more than the limit of %d hosts", item, MaxHosts)
	}
	var ranges []numberRange
	for text := range strings.SplitSeq(inside, ",") {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		from, to = strings.TrimSpace(from), strings.TrimSpace(to)
		first, firstOK := parseNumber(from)
		last, lastOK := parseNumber(to)
		if !firstOK || !lastOK || first > last {
			return nil, fault.Invalid.Errorf("%.40q in %.60q is not a number or a rising range of up to %d digits; write ranges like n[1-4,7]",
				text, item, maxDigits)
		}
		ranges = append(ranges, numberRange{first: first, last: last, width: len(from)})
	}
	return ranges, nil
}

func parseNumber(digits string) (int, bool) {
	n, err := strconv.ParseUint(digits, 10, 63)
	return int(n), err == nil && len(digits) <= maxDigits
}

// count returns the number of names, or MaxHosts+1 if there are more.
func (it item) count() int {
	product := 1
	for _, seg := range it[:len(it)-1] {
		sum := 0
		for _, r := range seg.ranges {
			sum = min(sum+r.last-r.first+1, MaxHosts+1)
		}
		product = min(product*sum, MaxHosts+1)
	}
	return product
}

func (it item) appendNames(names []string, prefix string) []string {
	prefix += it[0].text
	if len(it) == 1 {
		return append(names, prefix)
	}
	for _, r := range it[0].ranges {
		for n := r.first; n <= r.last; n++ {
			names = it[1:].appendNames(names, prefix+r.padded(n))
		}
	}
	return names
}
