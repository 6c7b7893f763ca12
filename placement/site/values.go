package site

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	maxFabricName = 64
	maxReason     = 500
	// The bounds of a rate in Gb/s catch one that is written in another unit.
	minRate, maxRate = 0.0001, 10000
)

// set takes one key of a rule with its TOML value, and returns all that is wrong with it.
func (r *rule) set(key string, value any) []error {
	var err error
	switch key {
	case "hosts":
		return r.setHosts(value)
	case "ports":
		return r.setPorts(value)
	case "exclude":
		err = r.setExclude(value)
	case "fabric":
		err = r.setFabric(value)
	case "numa":
		err = r.setNUMA(value)
	case "rate":
		err = r.setRate(value)
	case "remote_factor":
		err = r.setRemoteFactor(value)
	case "reason":
		err = r.setReason(value)
	default:
		err = fmt.Errorf("unknown key %.40q; a rule has hosts, ports, exclude, fabric, numa, rate, remote_factor and reason", key)
	}
	if err != nil {
		return []error{err}
	}
	return nil
}

// oneOrMore reads a value of type T or a list of them that is not empty.
func oneOrMore[T any](value any) ([]T, bool) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	values := make([]T, len(items))
	for i, item := range items {
		var ok bool
		if values[i], ok = item.(T); !ok {
			return nil, false
		}
	}
	return values, len(values) > 0
}

// words reads text, or a list of texts, and splits it at commas and blanks.
func words(value any) []string {
	texts, _ := oneOrMore[string](value)
	var all []string
	for _, text := range texts {
		all = slices.AppendSeq(all, hostlist.Items(text))
	}
	return all
}

func meansAll(word string) bool { return word == "all" || word == "*" }

func (r *rule) setHosts(value any) (mistakes []error) {
	patterns := words(value)
	if patterns == nil {
		return []error{errors.New(`hosts must be text or a list of it, such as "n[001-128],gpu*"; leave it out for every host`)}
	}
	for _, text := range patterns {
		pattern, err := hostlist.ParsePattern(text)
		if err != nil {
			mistakes = append(mistakes, err)
		}
		r.hosts = append(r.hosts, pattern)
	}
	if slices.ContainsFunc(patterns, meansAll) {
		r.hosts = nil
	}
	return mistakes
}

func (r *rule) setPorts(value any) (mistakes []error) {
	names := words(value)
	if names == nil {
		return []error{errors.New(`ports must be text or a list of it, such as ["mlx5_0:1", "0000:3b:00.0"]; leave it out for every port`)}
	}
	for _, name := range names {
		s, err := parseSelector(name)
		if err != nil && !meansAll(name) {
			mistakes = append(mistakes, err)
		}
		r.ports = append(r.ports, s)
	}
	if slices.ContainsFunc(names, meansAll) {
		r.ports = nil
	}
	return mistakes
}

func (r *rule) setExclude(value any) error {
	exclude, ok := value.(bool)
	if !ok {
		return errors.New("exclude must be true or false, without quotes; the ports go in ports")
	}
	r.exclude = &exclude
	return nil
}

func (r *rule) setFabric(value any) error {
	name, _ := value.(string)
	name = strings.TrimSpace(name)
	unfit := func(c rune) bool {
		return !unicode.In(c, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune(" ._-", c)
	}
	if name == "" || len(name) > maxFabricName || strings.ContainsFunc(name, unfit) {
		return fmt.Errorf(`fabric must be a name of up to %d letters, digits, spaces, dots, hyphens and underscores, such as "compute"`, maxFabricName)
	}
	r.fabric = name
	return nil
}

func (r *rule) setNUMA(value any) error {
	ids, ok := oneOrMore[int64](value)
	if !ok || slices.Min(ids) < 0 || slices.Max(ids) > math.MaxInt32 {
		return errors.New("numa must be a NUMA node's number or a list of them, such as 1 or [0, 1]")
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		r.numa = append(r.numa, int(id))
	}
	return nil
}

// number reads a value with or without a fraction. Anything else is 0.
func number(value any) float64 {
	if whole, ok := value.(int64); ok {
		return float64(whole)
	}
	fraction, _ := value.(float64)
	return fraction
}

func (r *rule) setRemoteFactor(value any) error {
	if r.remoteFactor = number(value); !topology.ValidRemoteFactor(r.remoteFactor) {
		return fmt.Errorf("remote_factor must be a number from %v to 1, without quotes, such as 0.7", topology.MinRemoteFactor)
	}
	return nil
}

func (r *rule) setRate(value any) error {
	rate := number(value)
	if math.IsNaN(rate) || rate < minRate || rate > maxRate {
		return fmt.Errorf("rate must be a number of Gb/s from %v to %v, without quotes or a unit, such as 200", minRate, maxRate)
	}
	r.rate = topology.Speed(rate)
	return nil
}

func (r *rule) setReason(value any) error {
	reason, ok := value.(string)
	reason = strings.Join(strings.Fields(reason), " ")
	if !ok || len(reason) > maxReason || strings.ContainsFunc(reason, unicode.IsControl) {
		return fmt.Errorf("reason must be plain text of up to %d bytes", maxReason)
	}
	if reason != "" {
		r.label += " (" + reason + ")"
	}
	return nil
}
