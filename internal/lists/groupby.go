package lists

import "slices"

// GroupBy gathers items under their keys.
func GroupBy[K comparable, V any](items []V, key func(V) K) *Groups[K, V] {
	var groups Groups[K, V]
	for _, item := range items {
		groups.Add(key(item), item)
	}
	return &groups
}

// LargestFirst groups items by their keys. Groups of one size stay in the order of their first items.
func LargestFirst[K comparable, V any](items []V, key func(V) K) (groups [][]V) {
	for _, group := range GroupBy(items, key).All() {
		groups = append(groups, group)
	}
	slices.SortStableFunc(groups, func(a, b []V) int { return len(b) - len(a) })
	return groups
}

// Commonest returns the key that most items have, or the zero key if there are none.
func Commonest[K comparable, V any](items []V, key func(V) K) (commonest K) {
	if len(items) == 0 {
		return commonest
	}
	return key(LargestFirst(items, key)[0][0])
}
