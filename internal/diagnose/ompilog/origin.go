package ompilog

import (
	"cmp"
	"regexp"
	"strconv"
	"sync"
)

// noRank stands for a rank that a line does not give.
const noRank = -1

// origin is who wrote a message. The host is empty and the pid 0 when the line does not say.
type origin struct {
	host string
	pid  int
	rank int
}

// labels matches the text before a message, of which any part may be missing.
var labels = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\s*(\d+):\s*` + // "3: " of srun --label,
		`|.*,(\d+)\]<std.*?|.*?)` + // or "[1,3]<stderr>:" of --tag-output, and any line that the program left unfinished
		`(?:\[([\w.-]+)(?::(\d+))?\]\s*)?` + // [n1:70]
		`(?:\[\[\d+,\d+\],(\d+)\]\[[^\]]*\]\s*)?` + // [[56,1],3][btl.c:9:init] of a debug build
		`(?:\[rank=(\d+)\]\s*)?$`)
})

func originOf(before string) origin {
	m := labels().FindStringSubmatch(before)
	return origin{host: m[3], pid: numberOr(m[4], 0), rank: numberOr(cmp.Or(m[6], m[5], m[2], m[1]), noRank)}
}

func numberOr(digits string, otherwise int) int {
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return otherwise
	}
	return int(n)
}
