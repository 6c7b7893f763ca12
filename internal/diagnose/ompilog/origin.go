package ompilog

import (
	"strconv"
	"strings"
)

// noRank stands for a rank that a line does not give.
const noRank = -1

// origin is who wrote a message. The host is empty and the pid 0 when the line does not say.
type origin struct {
	host string
	pid  int
	rank int
}

// originOf reads the labels that end the text before a message. In full they are
// "[job,rank]<stderr>:[host:pid] [rank=N] ", and each of the three may be missing.
// srun --label puts "N: " in place of the first, and a debug build writes "[host][[job,step],rank][file:line:function] ".
func originOf(before string) origin {
	from := origin{rank: noRank}
	rest, label := cutLabel(before)
	if digits, ok := strings.CutPrefix(label, "rank="); ok {
		from.rank = numberOr(digits, noRank)
		rest, label = cutLabel(rest)
	}
	if process, named := strings.CutSuffix(rest, "]"); named && strings.Contains(label, ".c:") {
		if labels, name, found := strings.Cut(process, "[["); found {
			from.rank = numberOr(name[strings.LastIndexByte(name, ',')+1:], from.rank)
			rest, label = cutLabel(labels)
		}
	}
	if host, pid, _ := strings.Cut(label, ":"); isName(host) {
		from.host, from.pid = host, numberOr(pid, 0)
	}
	// The program's own unfinished line may stand between the tag and the message.
	if end := strings.LastIndex(rest, "]<std"); end >= 0 && from.rank == noRank {
		_, tag := cutLabel(rest[:end+1])
		_, digits, _ := strings.Cut(tag, ",")
		from.rank = numberOr(digits, noRank)
	}
	if digits, labelled := strings.CutSuffix(strings.TrimSpace(rest), ":"); labelled && from.rank == noRank {
		from.rank = numberOr(digits, noRank)
	}
	return from
}

// cutLabel splits off the bracketed label that ends the text, if one does.
func cutLabel(text string) (rest, label string) {
	trimmed, closed := strings.CutSuffix(strings.TrimRight(text, " \t"), "]")
	open := strings.LastIndexByte(trimmed, '[')
	if !closed || open < 0 {
		return text, ""
	}
	return trimmed[:open], trimmed[open+1:]
}

func numberOr(digits string, otherwise int) int {
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return otherwise
	}
	return int(n)
}

// isName reports whether the text can be the name of a host.
func isName(text string) bool { return text != "" && leading(text, inName) == text }

func inName(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '-' || r == '.'
}

func inNumber(r rune) bool { return r >= '0' && r <= '9' || r == '.' || r == ',' }

// leading returns the start of the text that consists of such letters.
func leading(text string, fits func(rune) bool) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, fits))]
}
