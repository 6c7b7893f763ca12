package hostlist

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Pattern matches host names without listing them.
type Pattern struct {
	// prefix is the plain text before rest. It turns most names away at once.
	prefix string
	rest   item
	// short is the pattern without its domain, for a name that has none. It may be nil.
	short *Pattern
}

// ParsePattern reads one of a list's Items, in which * also stands for any text
// and ? for any one character.
func ParsePattern(text string) (Pattern, error) {
	whole, _ := topology.FoldHostName(text)
	it, err := parseItem(whole)
	if err != nil {
		return Pattern{}, err
	}
	if topology.ValidateHostName(it.sample()) != nil {
		return Pattern{}, fault.Invalid.Errorf("%.60q can match no host name; use names, ranges such as n[1-4], * and ?", text)
	}
	var short *Pattern
	// Of *.a.org only * would be left, which would take in the hosts of every other domain.
	if label, _, _ := strings.Cut(whole, "."); strings.Trim(label, "*") != "" && topology.WithoutDomain(it.sample()) != it.sample() {
		pattern, err := ParsePattern(label)
		if err != nil {
			return Pattern{}, err
		}
		short = &pattern
	}
	prefix := it[0].text
	if wildcard := strings.IndexAny(prefix, "*?"); wildcard >= 0 {
		prefix = prefix[:wildcard]
	}
	it[0].text = it[0].text[len(prefix):]
	return Pattern{prefix: prefix, rest: it, short: short}, nil
}

// sample returns a name with a digit for each bracket and wildcard.
func (it item) sample() string {
	texts := lists.Map(it, func(seg segment) string { return seg.text })
	return strings.NewReplacer("*", "0", "?", "0").Replace(strings.Join(texts, "0"))
}

// Prefix returns the text with which every name that matches begins, in lower case.
func (p Pattern) Prefix() string {
	if p.short != nil {
		return p.short.prefix
	}
	return p.prefix
}

// Match reports whether a host's name fits the pattern. Case and domains count as in topology.SameHost.
func (p Pattern) Match(name string) bool {
	whole, short := topology.FoldHostName(name)
	if whole != short {
		return p.fits(whole) || p.short == nil && p.fits(short)
	}
	return p.fits(whole) || p.short != nil && !strings.Contains(whole, ".") && p.short.fits(whole)
}

func (p Pattern) fits(name string) bool {
	rest, ok := strings.CutPrefix(name, p.prefix)
	return ok && len(name) <= maxNameBytes && p.rest.match(rest)
}

// match follows every way of reading name at once, so that no pattern makes it backtrack.
func (it item) match(name string) bool {
	// reached[i] says that the pattern so far can cover name[:i].
	var buffer [maxNameBytes + 1]bool
	reached := buffer[:len(name)+1]
	reached[0] = true
	for _, seg := range it {
		for _, symbol := range []byte(seg.text) {
			if !passSymbol(reached, name, symbol) {
				return false
			}
		}
		if seg.ranges != nil {
			passNumber(reached, name, seg.ranges)
		}
	}
	return reached[len(name)]
}

// passSymbol moves every reading past one character or wildcard, and reports whether any is left.
func passSymbol(reached []bool, name string, symbol byte) (alive bool) {
	if symbol == '*' {
		for i := range reached {
			alive = alive || reached[i]
			reached[i] = alive
		}
		return alive
	}
	for i := len(name); i > 0; i-- {
		reached[i] = reached[i-1] && (symbol == '?' || symbol == name[i-1])
		alive = alive || reached[i]
	}
	reached[0] = false
	return alive
}

// passNumber moves every reading past one bracket.
func passNumber(reached []bool, name string, ranges []numberRange) {
	for start := len(name); start >= 0; start-- {
		if !reached[start] {
			continue
		}
		reached[start] = false
		number := leadingDigits(name[start:])
		for length := 1; length <= min(len(number), maxDigits); length++ {
			n, _ := parseNumber(number[:length])
			if slices.ContainsFunc(ranges, func(r numberRange) bool { return r.first <= n && n <= r.last && r.padded(n) == number[:length] }) {
				reached[start+length] = true
			}
		}
	}
}
