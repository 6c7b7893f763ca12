package hostlist

import (
	"cmp"
	"strings"
)

const digits = "0123456789"

// Compress writes names as a list that Expand and Slurm read back in the same
// order. It joins neighbours that differ in their final number, so sort names
// with Compare first where their order does not matter.
func Compress(names []string) string {
	var items []string
	for len(names) > 0 {
		prefix, ranges, count := leadingFamily(names)
		if count < 2 {
			items, names = append(items, names[0]), names[1:]
			continue
		}
		texts := make([]string, len(ranges))
		for i, r := range ranges {
			if texts[i] = r.padded(r.first); r.last > r.first {
				texts[i] += "-" + r.padded(r.last)
			}
		}
		items, names = append(items, prefix+"["+strings.Join(texts, ",")+"]"), names[count:]
	}
	return strings.Join(items, ",")
}

// leadingFamily gathers the first names that are one prefix and a number.
func leadingFamily(names []string) (prefix string, ranges []numberRange, count int) {
	prefix = strings.TrimRight(names[0], digits)
	for _, name := range names {
		number, samePrefix := strings.CutPrefix(name, prefix)
		n, isNumber := parseNumber(number)
		if !samePrefix || !isNumber {
			break
		}
		count++
		if last := len(ranges) - 1; last >= 0 && n == ranges[last].last+1 && ranges[last].padded(n) == number {
			ranges[last].last = n
		} else {
			ranges = append(ranges, numberRange{first: n, last: n, width: len(number)})
		}
	}
	return prefix, ranges, count
}

// Compare orders names as people do, with n9 before n10. Only equal names compare as 0.
func Compare(a, b string) int {
	restA, restB := a, b
	for restA != "" && restB != "" {
		numberA, numberB := leadingDigits(restA), leadingDigits(restB)
		if numberA == "" || numberB == "" {
			if restA[0] != restB[0] {
				return cmp.Compare(restA[0], restB[0])
			}
			restA, restB = restA[1:], restB[1:]
			continue
		}
		valueA, valueB := strings.TrimLeft(numberA, "0"), strings.TrimLeft(numberB, "0")
		if order := cmp.Or(cmp.Compare(len(valueA), len(valueB)), strings.Compare(valueA, valueB)); order != 0 {
			return order
		}
		restA, restB = restA[len(numberA):], restB[len(numberB):]
	}
	return cmp.Or(cmp.Compare(len(restA), len(restB)), strings.Compare(a, b))
}

func leadingDigits(text string) string { return text[:len(text)-len(strings.TrimLeft(text, digits))] }
