package site

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// maxBytes holds a rule for each of 20,000 hosts.
	maxBytes = 4 << 20
	// maxMistakes keeps the report on a wrong file short.
	maxMistakes = 50
)

// Parse reads a site file. name, such as its path, appears in errors and
// explanations. The error lists every mistake with its line, unless the file is
// not TOML, when it names the first.
func Parse(name string, data []byte) (*Site, error) {
	if len(data) > maxBytes {
		return nil, fault.TooLarge.Errorf("%s is larger than the limit of %d MiB for a site file; use ranges and * for hosts", name, maxBytes>>20)
	}
	data, err := charset.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// An accent from an old editor must not cost the whole file.
	data = bytes.ToValidUTF8(data, []byte("\uFFFD"))

	// Typed decoding would stop at the first value of a wrong type.
	var document map[string]any
	if err := toml.Unmarshal(data, &document); err != nil {
		return nil, notTOML(name, err)
	}
	p := parser{name: name, lines: findLines(data)}
	site := &Site{rules: p.rules(document), applied: map[application]*topology.Node{}}
	if len(p.mistakes) > 0 {
		return nil, p.report()
	}
	site.byPrefix = indexByPrefix(site.rules)
	return site, nil
}

func notTOML(name string, err error) error {
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := located.Position()
		name = fmt.Sprintf("%s:%d", name, line)
	}
	return fault.BadInput.Errorf("%s: %.200s; a site file is TOML, with [[rule]] above each rule, each key once, and text in \"quotes\"",
		name, strings.TrimPrefix(err.Error(), "toml: "))
}

type parser struct {
	name     string
	lines    map[place]int
	mistakes []mistake
}

type mistake struct {
	line int
	text string
}

// place is a key of the rule at a position, or with no key the rule itself.
type place struct {
	rule int
	key  string
}

// The place.rule of a key before the first table, and of one in a table that is no rule.
const (
	topLevel   = -1
	otherTable = -2
)

// line falls back on what encloses a place, for rules written as inline tables.
func (p *parser) line(at place) int {
	return cmp.Or(p.lines[at], p.lines[place{rule: at.rule}], p.lines[place{topLevel, "rule"}], 1)
}

func (p *parser) note(at place, format string, args ...any) {
	p.mistakes = append(p.mistakes, mistake{line: p.line(at), text: fmt.Sprintf(format, args...)})
}

func (p *parser) rules(document map[string]any) []rule {
	const header = "each rule starts with [[rule]], in double brackets"
	for _, key := range slices.Sorted(maps.Keys(document)) {
		if key != "rule" {
			p.note(place{topLevel, key}, "%.40q is not part of a rule; %s", key, header)
		}
	}
	tables, isList := document["rule"].([]any)
	if !isList && document["rule"] != nil {
		p.note(place{topLevel, "rule"}, header)
	}
	rules := make([]rule, len(tables))
	for i, table := range tables {
		if keys, isTable := table.(map[string]any); isTable {
			rules[i] = p.rule(i, keys)
		} else {
			p.note(place{rule: i}, header)
		}
	}
	return rules
}

func (p *parser) rule(position int, keys map[string]any) rule {
	r := rule{label: fmt.Sprintf("%s:%d", p.name, p.line(place{rule: position}))}
	acts := false
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		acts = acts || key != "hosts" && key != "ports" && key != "reason"
		if err := r.set(key, keys[key]); err != nil {
			for mistake := range strings.SplitSeq(err.Error(), "\n") {
				p.note(place{position, key}, "%s", mistake)
			}
		}
	}
	if !acts {
		p.note(place{rule: position}, "the rule does nothing; give it exclude, fabric, numa, rate or remote_factor")
	}
	return r
}

func (p *parser) report() error {
	slices.SortStableFunc(p.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	if len(p.mistakes) > 1 {
		lines = append(lines, fmt.Sprintf("the site file has %d mistakes:", len(p.mistakes)))
	}
	for _, m := range p.mistakes[:min(len(p.mistakes), maxMistakes)] {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", p.name, m.line, m.text))
	}
	if more := len(p.mistakes) - maxMistakes; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return fault.BadInput.Errorf("%s", strings.Join(lines, "\n"))
}

// findLines returns the line on which each place first appears in valid TOML.
func findLines(data []byte) map[place]int {
	lines := map[place]int{}
	line, counted := 1, uint32(0)
	record := func(at place, key *unstable.Node) {
		line += bytes.Count(data[counted:key.Raw.Offset], []byte("\n"))
		counted = key.Raw.Offset
		lines[at] = cmp.Or(lines[at], line)
	}
	var syntax unstable.Parser
	syntax.Reset(data)
	rules, inside := 0, topLevel
	for syntax.NextExpression() {
		expression := syntax.Expression()
		path := expression.Key()
		path.Next()
		key := path.Node()
		name := string(key.Data)
		switch {
		case expression.Kind == unstable.KeyValue:
			record(place{inside, name}, key)
		case expression.Kind == unstable.ArrayTable && name == "rule" && path.IsLast():
			inside = rules
			rules++
			record(place{rule: inside}, key)
		default:
			inside = otherTable
			record(place{topLevel, name}, key)
		}
	}
	return lines
}
