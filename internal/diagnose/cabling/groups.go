package cabling

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
)

func groupBy[K comparable, V any](items []V, key func(V) K) *lists.Groups[K, V] {
	var groups lists.Groups[K, V]
	for _, item := range items {
		groups.Add(key(item), item)
	}
	return &groups
}

// largestFirst groups the items. Groups of one size stay in the order of their first items.
func largestFirst[K comparable, V any](items []V, key func(V) K) (groups [][]V) {
	for _, group := range groupBy(items, key).All() {
		groups = append(groups, group)
	}
	slices.SortStableFunc(groups, func(a, b []V) int { return len(b) - len(a) })
	return groups
}

// commonest returns the largest group of some items.
func commonest[K comparable, V any](items []V, key func(V) K) []V { return largestFirst(items, key)[0] }
