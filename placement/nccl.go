package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// ConnectedPorts returns the ports of each layout that reach the other hosts: the usable
// ones, and those of planes that the ranks are kept off but that NCCL can use by itself.
func (p *Plan) ConnectedPorts() [][]int {
	return lists.Map(p.Layouts, func(layout Layout) []int { return withCause(layout.Unusable, "", CauseOtherPlane) })
}

// EvenPorts cuts each layout's ConnectedPorts down to as many as the host with the
// fewest has, because NCCL needs the same number on every host. If one host has lost
// its third rail, all give up theirs. Beside hosts with GPUs, one without does not count.
func (p *Plan) EvenPorts() [][]int {
	hasGPUs := func(layout Layout) bool { return len(layout.Node.GPUs) > 0 }
	ports, anyGPUs := p.ConnectedPorts(), slices.ContainsFunc(p.Layouts, hasGPUs)
	var fewest []int
	for i, layout := range p.Layouts {
		if hasGPUs(layout) == anyGPUs && len(ports[i]) > 0 && (fewest == nil || len(ports[i]) < len(fewest)) {
			fewest = ports[i]
		}
	}
	for i := range ports {
		for at := len(ports[i]) - 1; at >= 0 && fewest != nil && len(ports[i]) > len(fewest); at-- {
			if !slices.Contains(fewest, ports[i][at]) {
				ports[i] = slices.Delete(ports[i], at, at+1)
			}
		}
	}
	return ports
}
