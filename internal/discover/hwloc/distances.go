package hwloc

import (
	"math"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// readMatrix reads <distances2>, of formats 2 and 3. Its numbers are split over many elements.
// Of several latency matrices, the operating system's wins over one that a user added.
func (p *parser) readMatrix(distances element) {
	const fromOS, latency = 1, 4
	flags, _ := number(p.attribute(distances, "kind"), 10)
	wanted := p.attribute(distances, "type") == "NUMANode" && flags&latency != 0 && p.attribute(distances, "indexing") != "gp"
	if !wanted || p.Matrix.Values != nil && flags&fromOS == 0 {
		return
	}
	size := p.matrixSize(distances)
	p.Matrix = topology.Matrix{IDs: []int{}}
	for child := range p.children {
		switch child.name() {
		case "indexes":
			p.Matrix.IDs = appendNumbers(p.Matrix.IDs, p.content(), size)
		case "u64values":
			p.Matrix.Values = appendNumbers(p.Matrix.Values, p.content(), size*size)
		}
	}
}

// appendNumbers stops at one more than want, which is enough to tell that there are too many. A word counts as -1.
func appendNumbers(numbers []int, text string, want int) []int {
	for field := range strings.FieldsSeq(text) {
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

// readOldMatrix reads format 1's <distances>, whose cells are multiples of a base, and whose rows are
// the NUMA nodes in the file's order. Of several, the largest is the one of the whole machine.
func (p *parser) readOldMatrix(distances element) {
	size, base := p.matrixSize(distances), decimal(p.attribute(distances, "latency_base"))
	var values []int
	for child := range p.children {
		if child.name() == "latency" && len(values) <= size*size {
			values = append(values, int(min(math.Round(base*decimal(p.attribute(child, "value"))), math.MaxInt32)))
		}
	}
	if len(values) > len(p.Matrix.Values) {
		p.Matrix = topology.Matrix{Values: values}
	}
}

func (p *parser) matrixSize(distances element) int {
	size, _ := number(p.attribute(distances, "nbobjs"), 10)
	p.fail(topology.CheckCount("NUMA nodes in its distance matrix", size, topology.MaxNUMANodes))
	return size
}
