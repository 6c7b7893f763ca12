package placement

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/internal/assign"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Prediction is the modelled outcome of a layout when all its ranks send at once.
type Prediction struct {
	// WorstShare is the bandwidth of the slowest rank, unknown when no card's speed is known.
	WorstShare topology.Speed
	// Relative is WorstShare as a fraction of the fastest card, which is always known.
	Relative float64
	// Bottleneck is the position in Node.Ports of the port where the slowest rank is held up.
	Bottleneck int
	// Limit says which part of that port's path is full. It is empty for a layout without ports.
	Limit Limit
}

// Limit is a part of the path that can hold a rank up.
type Limit string

// The limits.
const (
	LimitPCIe Limit = "pcie"
	LimitPort Limit = "port"
)

func (h *hostProblem) prediction(groups []assign.Group) Prediction {
	problem := *h.atFactor(h.options.predictedFactor())
	// For a shared cable of unknown rate, predict only what one of its ports carries.
	problem.Ports = slices.Clone(problem.Ports)
	for p, port := range h.ports {
		if !port.Rate.Known() {
			problem.Ports[p].CableSpeed = problem.Ports[problem.Ports[p].Cable].Speed
		}
	}
	outcome := problem.Evaluate(groups)
	p := Prediction{Relative: outcome.Share / h.speeds.fastest, Bottleneck: outcome.Port, Limit: LimitPort}
	if h.speeds.known {
		p.WorstShare = topology.Speed(outcome.Share)
	}
	// A card that is only as fast as its ports' rates is not held up by its slot.
	port := h.ports[outcome.Port]
	link := PCIeBandwidth(port.Card)
	atLinkSpeed := link.Known() && !assign.Exceeds(float64(link), h.speeds.cards[port.CardIndex])
	if outcome.AtCard && (atLinkSpeed || !port.Rate.Known()) {
		p.Limit = LimitPCIe
	}
	return p
}

// Predict models a layout of this plan as if its seats had other ports.
// ports[i] holds seat i's: at least one, and all usable.
func (p *Plan) Predict(layout *Layout, ports [][]int) Prediction {
	hg := &hostGroup{node: layout.Node, ports: layout.Node.Ports(), unusable: layout.Unusable}
	hg.measure(hg.usable())
	shape := mapping.Shape{Node: layout.Node, Bindings: lists.Map(layout.Seats, func(seat Seat) mapping.Binding { return seat.Binding })}
	h := newHostProblem(hg, shape, nil, p.Options)
	var groups []assign.Group
	for c, class := range h.classes {
		for _, local := range class.ranks {
			groups = append(groups, assign.Group{Class: c, Ports: ports[local], Ranks: 1})
		}
	}
	return h.prediction(groups)
}
