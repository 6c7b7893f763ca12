// Package lists adds to package slices the filter, the map and the ordered grouping that it lacks.
package lists

import (
	"iter"
	"slices"
)

// Where returns a new list of the items to keep.
func Where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Map returns what of says of each item. The list is never nil, so that JSON has [] for none.
func Map[T, U any](items []T, of func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = of(item)
	}
	return results
}

// Groups gathers values under keys. Unlike a map it keeps the keys in the order
// in which they first came, so that what is printed from it never varies. The zero value is empty.
type Groups[K comparable, V any] struct {
	keys   []K
	values map[K][]V
}

// Add puts values at the end of a key's group.
func (g *Groups[K, V]) Add(key K, values ...V) {
	if g.values == nil {
		g.values = map[K][]V{}
	}
	group, known := g.values[key]
	if !known {
		g.keys = append(g.keys, key)
	}
	g.values[key] = append(group, values...)
}

// Len counts the groups.
func (g *Groups[K, V]) Len() int { return len(g.keys) }

// All yields each key with its values.
func (g *Groups[K, V]) All() iter.Seq2[K, []V] {
	return func(yield func(K, []V) bool) {
		for _, key := range g.keys {
			if !yield(key, g.values[key]) {
				return
			}
		}
	}
}
