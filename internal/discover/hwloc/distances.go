package hwloc

import (
	"bytes"
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Bits of a matrix's kind.
const (
	kindFromOS  = 1
	kindLatency = 4
)

// maxMatrices bounds how many latency matrices are kept. Real files have one.
const maxMatrices = 4

// readMatrix reads <distances2>, of formats 2 and 3. Its numbers are split over many elements.
func (p *parser) readMatrix(distances element) {
	kind, _ := number(p.attribute(distances, "kind"), 10)
	if string(p.attribute(distances, "type")) != "NUMANode" || kind&kindLatency == 0 || string(p.attribute(distances, "indexing")) == "gp" {
		return
	}
	size := p.matrixSize(distances)
	var matrix topology.Matrix
	for child := range p.children {
		switch string(child.name) {
		case "indexes":
			matrix.IDs = appendNumbers(matrix.IDs, p.content(), size)
		case "u64values":
			matrix.Values = appendNumbers(matrix.Values, p.content(), size*size)
		}
	}
	switch matrices := &p.inventory.Matrices; {
	case len(matrix.IDs) != size || len(*matrices) == maxMatrices:
	case kind&kindFromOS != 0:
		*matrices = slices.Insert(*matrices, 0, matrix)
	default:
		*matrices = append(*matrices, matrix)
	}
}

// appendNumbers stops at one more than want, which is enough to tell that there are too many.
func appendNumbers(numbers []int, text []byte, want int) []int {
	for field := range bytes.FieldsSeq(text) {
		if len(numbers) > want {
			break
		}
		value, valid := number(field, 10)
		if !valid {
			value = -1
		}
		numbers = append(numbers, value)
	}
	return numbers
}

// readOldMatrix reads format 1's <distances>, whose cells are multiples of a base.
func (p *parser) readOldMatrix(distances element) {
	size := p.matrixSize(distances)
	base := decimal(p.attribute(distances, "latency_base"))
	var values []int
	for child := range p.children {
		if string(child.name) == "latency" && len(values) <= size*size {
			values = append(values, int(min(math.Round(base*decimal(p.attribute(child, "value"))), math.MaxInt32)))
		}
	}
	if len(values) == size*size && len(p.unindexed) < maxMatrices {
		p.unindexed = append(p.unindexed, values)
	}
}

func (p *parser) matrixSize(distances element) int {
	size, _ := number(p.attribute(distances, "nbobjs"), 10)
	p.limit("NUMA nodes in its distance matrix", size, topology.MaxNUMANodes)
	return size
}
