package rank

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/mapping"
)

// Counts returns each node's count from one of Slurm's lists, such as 2(x3),1. It is nil for text that is no such list.
func Counts(list string) (counts []int) {
	for item := range strings.SplitSeq(list, ",") {
		countText, repeatText, _ := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
		count, errCount := strconv.ParseUint(countText, 10, 31)
		repeat, errRepeat := strconv.ParseUint(cmp.Or(repeatText, "1"), 10, 31)
		if errCount != nil || errRepeat != nil || int(repeat) > mapping.MaxHosts-len(counts) {
			return nil
		}
		counts = append(counts, slices.Repeat([]int{int(count)}, int(repeat))...)
	}
	return counts
}
