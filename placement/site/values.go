package site

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	maxFabricName = 64
	maxReason     = 500
	// The bounds of a rate in Gb/s catch one that is written in another unit.
	minRate, maxRate = 0.0001, 10000
)

// set takes one key of a rule with its TOML value. The error has a line for each mistake.
func (r *rule) set(key string, value any) (err error) {
	switch key {
	case "hosts":
		r.hosts, err = parseList(value, hostlist.ParsePattern, `hosts must be text or a list of it, such as "n[001-128],gpu*"; leave it out for every host`)
	case "ports":
		r.ports, err = parseList(value, parseSelector, `ports must be text or a list of it, such as ["mlx5_0:1", "0000:3b:00.0"]; leave it out for every port`)
	case "exclude":
		exclude, ok := value.(bool)
		if r.exclude = &exclude; !ok {
			err = errors.New("exclude must be true or false, without quotes; the ports go in ports")
		}
	case "fabric":
		r.fabric, err = parseFabric(value)
	case "numa":
		r.numa, err = parseNUMA(value)
	case "rate":
		if r.rate = topology.Speed(number(value)); !(minRate <= r.rate && r.rate <= maxRate) {
			err = fmt.Errorf("rate must be a number of Gb/s from %v to %v, without quotes or a unit, such as 200", minRate, maxRate)
		}
	case "remote_factor":
		if r.remoteFactor = number(value); !topology.ValidRemoteFactor(r.remoteFactor) {
			err = fmt.Errorf("remote_factor must be a number from %v to 1, without quotes, such as 0.7", topology.MinRemoteFactor)
		}
	case "reason":
		err = r.addReason(value)
	default:
		err = fmt.Errorf("unknown key %.40q; a rule has hosts, ports, exclude, fabric, numa, rate, remote_factor and reason", key)
	}
	return err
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

// parseList reads text, or a list of texts, with commas or blanks between its parts. It returns nil if one of them is "all" or "*".
func parseList[T any](value any, parse func(string) (T, error), ifEmpty string) (parts []T, err error) {
	texts, _ := oneOrMore[string](value)
	var mistakes []error
	all := false
	for _, text := range texts {
		for word := range hostlist.Items(text) {
			if word == "all" || word == "*" {
				all = true
				continue
			}
			part, err := parse(word)
			parts, mistakes = append(parts, part), append(mistakes, err)
		}
	}
	if all {
		parts = nil
	} else if parts == nil {
		return nil, errors.New(ifEmpty)
	}
	return parts, errors.Join(mistakes...)
}

func parseFabric(value any) (string, error) {
	name, _ := value.(string)
	name = strings.TrimSpace(name)
	unfit := func(c rune) bool {
		return !unicode.In(c, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune(" ._-", c)
	}
	if name == "" || len(name) > maxFabricName || strings.ContainsFunc(name, unfit) {
		return "", fmt.Errorf(`fabric must be a name of up to %d letters, digits, spaces, dots, hyphens and underscores, such as "compute"`, maxFabricName)
	}
	return name, nil
}

func parseNUMA(value any) ([]int, error) {
	ids, ok := oneOrMore[int64](value)
	if !ok || slices.Min(ids) < 0 || slices.Max(ids) > math.MaxInt32 {
		return nil, errors.New("numa must be a NUMA node's number or a list of them, such as 1 or [0, 1]")
	}
	slices.Sort(ids)
	return lists.Map(slices.Compact(ids), func(id int64) int { return int(id) }), nil
}

// number reads a value with or without a fraction. Anything else is 0.
func number(value any) float64 {
	if whole, ok := value.(int64); ok {
		return float64(whole)
	}
	fraction, _ := value.(float64)
	return fraction
}

func (r *rule) addReason(value any) error {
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
