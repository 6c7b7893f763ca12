package cpuset

import (
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// Parse reads a list in the kernel's form, such as "0-3,8". Blank text is the empty set.
func Parse(list string) (Set, error) {
	var s Set
	if list = strings.TrimSpace(list); list == "" {
		return s, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 63)
		last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 63)
		if errFirst != nil || errLast != nil || first > last {
			return Set{}, fault.Invalid.Errorf("%.40q is not a number or a rising range; write a list such as 0-3,8", item)
		}
		if last >= MaxCPUs {
			return Set{}, fault.TooLarge.Errorf("CPU %d is past the limit: the highest is %d", last, MaxCPUs-1)
		}
		s.bits.SetRange(uint(first), uint(last+1))
	}
	return s, nil
}

// String returns the set in the kernel's list form.
func (s Set) String() string { return FormatList(s.Slice()) }

// MarshalText writes the kernel's list form.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads the kernel's list form.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// FormatList writes any rising numbers, such as ranks or NUMA nodes, in the kernel's list form.
func FormatList(numbers []int) string {
	var ranges []string
	for len(numbers) > 0 {
		text, length := strconv.Itoa(numbers[0]), 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		if length > 1 {
			text += "-" + strconv.Itoa(numbers[length-1])
		}
		ranges, numbers = append(ranges, text), numbers[length:]
	}
	return strings.Join(ranges, ",")
}
