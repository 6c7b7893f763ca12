package nodediff

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// byBoard splits hosts of like hardware by product, BIOS and memory.
// What a host's source does not tell is taken to be as on most of the others.
func (k *Kind) byBoard() (kinds []*Kind) {
	product := commonest(k.Hosts, func(b topology.Board) string { return b.Product })
	bios := commonest(k.Hosts, func(b topology.Board) string { return b.BIOS })
	// sizes holds each layout of memory once, after the unknown one.
	sizes := [][]uint64{nil}
	sizeOf := func(b topology.Board) int {
		i := slices.IndexFunc(sizes, func(size []uint64) bool { return slices.EqualFunc(size, b.Memory, sameSize) })
		if i < 0 {
			i, sizes = len(sizes), append(sizes, b.Memory)
		}
		return i
	}
	size := commonest(k.Hosts, sizeOf)

	type key struct {
		product, bios string
		size          int
	}
	var groups lists.Groups[key, topology.Host]
	for _, host := range k.Hosts {
		groups.Add(key{cmp.Or(host.Board.Product, product), cmp.Or(host.Board.BIOS, bios), cmp.Or(sizeOf(host.Board), size)}, host)
	}
	for key, hosts := range groups.All() {
		kind := &Kind{Hosts: hosts, profile: k.profile}
		kind.profile.board = topology.Board{Product: key.product, BIOS: key.bios, Memory: sizes[key.size]}
		kinds = append(kinds, kind)
	}
	return kinds
}

// commonest passes over the zero value, which stands for unknown.
func commonest[T cmp.Ordered](hosts []topology.Host, of func(topology.Board) T) (value T) {
	counts := map[T]int{}
	for _, host := range hosts {
		counts[of(host.Board)]++
	}
	delete(counts, value)
	for _, other := range slices.Sorted(maps.Keys(counts)) {
		if counts[other] > counts[value] {
			value = other
		}
	}
	return value
}

// sameSize allows for what the kernel keeps for itself, which differs from boot to boot. One lost module of 24 is 4%.
func sameSize(a, b uint64) bool { return max(a, b)-min(a, b) <= max(a, b)/33 }

func (c *comparison) boards(usual, odd profile) {
	if a, b := usual.board.Product, odd.board.Product; bothKnownToDiffer(a, b) {
		c.add(Hardware, "", "the system is %s, not %s", b, a)
	}
	if a, b := usual.board.BIOS, odd.board.BIOS; bothKnownToDiffer(a, b) {
		c.add(BIOS, "", "the BIOS is %s, not %s", b, a)
	}
	if a, b := usual.board.Memory, odd.board.Memory; len(a) == len(b) && !slices.EqualFunc(a, b, sameSize) {
		c.add(Memory, "", "the NUMA nodes have %s GiB of memory, not %s", gibibytes(b), gibibytes(a))
	}
}

func bothKnownToDiffer(a, b string) bool { return a != "" && b != "" && a != b }

// gibibytes writes sizes like 126+94.5.
func gibibytes(sizes []uint64) (text string) {
	for _, size := range sizes {
		text += fmt.Sprint("+", math.Round(float64(size)/(1<<30)*10)/10)
	}
	return text[1:]
}

// isOtherBoard reports whether two boards differ by more than a lost memory module would explain.
func isOtherBoard(a, b topology.Board) bool {
	if len(a.Memory) > 0 && len(b.Memory) > 0 {
		if x, y := slices.Max(a.Memory), slices.Max(b.Memory); len(a.Memory) == len(b.Memory) && max(x, y)/4 > min(x, y)/3 {
			return true
		}
	}
	return bothKnownToDiffer(a.Product, b.Product)
}
