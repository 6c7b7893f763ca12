package wire

import (
	"iter"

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

// EncodeNodes converts a list of nodes, a message at a time.
func EncodeNodes(nodes []topology.Host) iter.Seq[*pb.ListNodesResponse] {
	return func(yield func(*pb.ListNodesResponse) bool) {
		var topologies topologyList
		part, size := &pb.ListNodesResponse{}, 0
		for i := range nodes {
			listed := &pb.ListedNode{Node: EncodeNode(&nodes[i]), Topology: topologies.position(nodes[i].Topology)}
			part.Nodes = append(part.Nodes, listed)
			size += proto.Size(listed)
			for _, added := range topologies.unsent {
				part.Topologies = append(part.Topologies, added)
				size += proto.Size(added)
			}
			topologies.unsent = nil
			if size >= partBytes || i == len(nodes)-1 {
				if !yield(part) {
					return
				}
				part, size = &pb.ListNodesResponse{}, 0
			}
		}
	}
}

// NodeStream is the reverse of EncodeNodes. Use a zero value for each stream.
type NodeStream struct{ topologies []*topology.Node }

// Decode returns the nodes of the stream's next message.
func (s *NodeStream) Decode(m *pb.ListNodesResponse) ([]topology.Host, error) {
	return decode(m, func(d *decoder, m *pb.ListNodesResponse) []topology.Host {
		s.topologies = append(s.topologies, each(m.GetTopologies(), d.validTopology)...)
		return each(m.GetNodes(), func(listed *pb.ListedNode) topology.Host {
			return d.node(listed.GetNode(), at(d, s.topologies, listed.GetTopology(), "topology"))
		})
	})
}
