package sysfs

import (
	"context"

	"github.com/jaypipes/ghw"
	"github.com/jaypipes/ghw/pkg/linuxpath"
	"github.com/jaypipes/ghw/pkg/memory"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// ReadBoard returns the board of the machine under root, whose topology is node. What cannot be read is unknown.
// Read leaves it out, as ghw is too slow to call once for each task.
func ReadBoard(root string, node *topology.Node) (board topology.Board) {
	_ = withGHW(root, func(ctx context.Context) {
		if product, err := ghw.Product(ctx); err == nil {
			board.Product = named(product.Name)
		}
		if bios, err := ghw.BIOS(ctx); err == nil {
			board.BIOS = named(bios.Version)
		}
		board.Memory = memoryOfNodes(ctx, node)
	})
	return board
}

// memoryOfNodes is nil unless every NUMA node tells.
func memoryOfNodes(ctx context.Context, node *topology.Node) (sizes []uint64) {
	for _, numa := range node.NUMA {
		area, err := memory.AreaForNode(linuxpath.New(ctx), numa.ID)
		if err != nil || area.TotalUsableBytes < 0 {
			return nil
		}
		sizes = append(sizes, uint64(area.TotalUsableBytes))
	}
	return sizes
}

// totalMemory adds up the NUMA nodes' for a copy of sys without proc. It is zero when unknown.
func totalMemory(ctx context.Context, node *topology.Node) (total uint64) {
	if all, err := ghw.Memory(ctx); err == nil {
		return uint64(all.TotalUsableBytes)
	}
	for _, size := range memoryOfNodes(ctx, node) {
		total += size
	}
	return total
}
