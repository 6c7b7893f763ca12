package rank

import (
	"cmp"
	"iter"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/mapping"
)

// Counts yields each node's count from one of Slurm's lists, such as 2(x3),1. It stops at an item that is none.
func Counts(list string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for item := range strings.SplitSeq(list, ",") {
			countText, repeatText, _ := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
			count, errCount := strconv.ParseUint(countText, 10, 31)
			repeat, errRepeat := strconv.ParseUint(cmp.Or(repeatText, "1"), 10, 31)
			if errCount != nil || errRepeat != nil {
				return
			}
			for range repeat {
				if !yield(int(count)) {
					return
				}
			}
		}
	}
}

// CountOnNode looks a node's position up in such a list.
func CountOnNode(list string, node int) (int, bool) {
	for count := range Counts(list) {
		if node == 0 {
			return count, true
		}
		if node--; node >= mapping.MaxHosts {
			break
		}
	}
	return 0, false
}
