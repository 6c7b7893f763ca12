package topology

import "github.com/railyard-hpc/railyard/internal/lists"

// PortLabels says who changed a port, and why. No choice of ports depends on their text.
type PortLabels struct {
	Drain                                             *Drain
	ExcludedBy, RateSetBy, FabricSetBy, LocalitySetBy string
}

// Labels returns the labels of each of the node's ports.
func (n *Node) Labels() []PortLabels {
	return lists.Map(n.Ports(), func(port PortRef) PortLabels {
		return PortLabels{port.Drain, port.ExcludedBy, port.RateSetBy, port.FabricSetBy, port.Card.LocalitySetBy}
	})
}

// WithLabels returns a copy of the node that has another's labels.
func (n *Node) WithLabels(labels []PortLabels) *Node {
	node := n.WithOwnCards()
	ports := node.Ports()
	for p, l := range labels[:min(len(labels), len(ports))] {
		port := ports[p]
		port.Drain, port.ExcludedBy, port.RateSetBy, port.FabricSetBy, port.Card.LocalitySetBy = l.Drain, l.ExcludedBy, l.RateSetBy, l.FabricSetBy, l.LocalitySetBy
	}
	return node
}

// Equal reports whether two ports have the same labels.
func (l PortLabels) Equal(other PortLabels) bool {
	a, b := l.Drain, other.Drain
	l.Drain, other.Drain = nil, nil
	return l == other && (a == b || a != nil && b != nil && a.Reason == b.Reason && a.By == b.By && a.At.Equal(b.At))
}
