package nodediff

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// byBoard splits hosts of like hardware by product, BIOS and memory.
// What a host's source does not tell is taken to be as on most of the others.
func (g *LikeHosts) byBoard() (groups []*LikeHosts) {
	product := usualOf(g.Hosts, func(b topology.Board) string { return b.Product })
	bios := usualOf(g.Hosts, func(b topology.Board) string { return b.BIOS })
	// sizes holds each layout of memory once, after the unknown one.
	sizes := [][]uint64{nil}
	sizeOf := func(b topology.Board) int {
		i := slices.IndexFunc(sizes, func(size []uint64) bool { return slices.EqualFunc(size, b.Memory, sameSize) })
		if i < 0 {
			i, sizes = len(sizes), append(sizes, b.Memory)
		}
		return i
	}
	size := usualOf(g.Hosts, sizeOf)

	type key struct {
		product, bios string
		size          int
	}
	var hostsWith lists.Groups[key, topology.Host]
	for _, host := range g.Hosts {
		hostsWith.Add(key{cmp.Or(host.Board.Product, product), cmp.Or(host.Board.BIOS, bios), cmp.Or(sizeOf(host.Board), size)}, host)
	}
	for key, hosts := range hostsWith.All() {
		group := &LikeHosts{Hosts: hosts, profile: g.profile}
		group.profile.board = topology.Board{Product: key.product, BIOS: key.bios, Memory: sizes[key.size]}
		groups = append(groups, group)
	}
	return groups
}

// usualOf passes over the zero value, which stands for unknown.
func usualOf[T comparable](hosts []topology.Host, of func(topology.Board) T) T {
	var unknown T
	known := lists.Where(hosts, func(host topology.Host) bool { return of(host.Board) != unknown })
	return lists.Commonest(known, func(host topology.Host) T { return of(host.Board) })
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
func gibibytes(sizes []uint64) string {
	return strings.Join(lists.Map(sizes, func(size uint64) string { return fmt.Sprint(math.Round(float64(size)/(1<<30)*10) / 10) }), "+")
}

// isOtherBoard reports whether two boards differ by more than a lost memory module would explain.
func isOtherBoard(a, b topology.Board) bool {
	if len(a.Memory) > 0 && len(a.Memory) == len(b.Memory) {
		// The largest NUMA node of one has under three quarters of the other's memory.
		if x, y := slices.Max(a.Memory), slices.Max(b.Memory); max(x, y)/4 > min(x, y)/3 {
			return true
		}
	}
	return bothKnownToDiffer(a.Product, b.Product)
}
