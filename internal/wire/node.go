package wire

import (
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// EncodeNode converts a node, but for its topology, which travels beside it.
func EncodeNode(node *topology.Host) *pb.Node {
	return &pb.Node{
		Name:       node.Name,
		Addresses:  EncodeAddresses(node.Addresses),
		ObservedAt: EncodeTime(node.ObservedAt),
		Heartbeat:  EncodeDuration(node.Heartbeat),
		Stale:      node.Stale,
		Misfit:     node.Misfit,
		Board:      EncodeBoard(node.Board),
		Problems:   EncodeProblems(node.Problems),

		UnmatchedRules: node.UnmatchedRules,
	}
}

// NodeResponse is a message that holds one node.
type NodeResponse interface {
	GetNode() *pb.Node
	GetTopology() *pb.Topology
}

// DecodeNode is the reverse of EncodeNode and EncodeTopology.
func DecodeNode(m NodeResponse) (*topology.Host, error) {
	return decode(m, func(d *decoder, m NodeResponse) *topology.Host {
		return new(d.node(m.GetNode(), d.validTopology(m.GetTopology())))
	})
}

func (d *decoder) node(m *pb.Node, hardware *topology.Node) topology.Host {
	return topology.Host{
		Name:       m.GetName(),
		Topology:   hardware,
		Addresses:  DecodeAddresses(m.GetAddresses()),
		ObservedAt: d.time(m.GetObservedAt()),
		Heartbeat:  m.GetHeartbeat().AsDuration(),
		Stale:      m.GetStale(),
		Misfit:     m.GetMisfit(),
		Board:      DecodeBoard(m.GetBoard()),
		Problems:   d.problems(m.GetProblems()),

		UnmatchedRules: m.GetUnmatchedRules(),
	}
}

// SendNodes converts a list of nodes, a message at a time.
func SendNodes(nodes []topology.Host, send func(*pb.ListNodesResponse) error) error {
	position := numbering[*topology.Node]{}
	for len(nodes) > 0 {
		part := &pb.ListNodesResponse{}
		for size := 0; len(nodes) > 0 && size < partBytes; nodes = nodes[1:] {
			listed := &pb.ListedNode{Node: EncodeNode(&nodes[0])}
			listed.Topology = position.of(nodes[0].Topology, func() {
				added := EncodeTopology(nodes[0].Topology)
				part.Topologies, size = append(part.Topologies, added), size+proto.Size(added)
			})
			part.Nodes, size = append(part.Nodes, listed), size+proto.Size(listed)
		}
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}

// DecodeNodes is the reverse of SendNodes.
func DecodeNodes(parts []*pb.ListNodesResponse) ([]topology.Host, error) {
	var d decoder
	var topologies []*topology.Node
	nodes := []topology.Host{}
	for _, part := range parts {
		topologies = append(topologies, each(part.GetTopologies(), d.validTopology)...)
		for _, listed := range part.GetNodes() {
			nodes = append(nodes, d.node(listed.GetNode(), at(&d, topologies, listed.GetTopology(), "topology")))
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return nodes, nil
}
