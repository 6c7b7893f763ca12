package mapping

import (
	"fmt"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Placed gathers hosts whose ranks something else has placed, such as a launcher,
// into a Result in which like hosts share a shape. The zero value is empty.
type Placed struct {
	result Result
	shapes map[placedShape]int
}

type placedShape struct {
	node *topology.Node
	cpus string
}

// Add adds a host. The shape has a binding for each of its ranks.
func (p *Placed) Add(host string, shape Shape, ranks Ranks) {
	key := placedShape{shape.Node, fmt.Sprint(shape.CPUs, shape.Bindings)}
	position, known := p.shapes[key]
	if !known {
		if p.shapes == nil {
			p.shapes = map[placedShape]int{}
		}
		position, p.shapes[key] = len(p.result.Shapes), len(p.result.Shapes)
		p.result.Shapes = append(p.result.Shapes, shape)
	}
	p.result.Hosts = append(p.result.Hosts, Placement{Host: host, Shape: position, Ranks: ranks})
	p.result.Spec.Ranks += len(shape.Bindings)
}

// Result returns the job of the hosts added so far.
func (p *Placed) Result() *Result { return &p.result }

// ShapeOf returns the shape of ranks that run on the given CPUs. One that has all of allowed is not bound.
func ShapeOf(node *topology.Node, allowed cpuset.Set, ranks []cpuset.Set) Shape {
	bindings := lists.Map(ranks, func(cpus cpuset.Set) Binding { return Binding{CPUs: cpus, Bound: !cpus.Covers(allowed)} })
	return Shape{Node: node, CPUs: allowed, Bindings: bindings}
}
