package wire

import (
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// EncodeBoard leaves out a board of which nothing is known.
func EncodeBoard(board topology.Board) *pb.Board {
	if board.Product == "" && board.BIOS == "" && len(board.Memory) == 0 {
		return nil
	}
	return &pb.Board{Product: unlessZero(board.Product), Bios: unlessZero(board.BIOS), Memory: board.Memory}
}

// DecodeBoard is the reverse of EncodeBoard.
func DecodeBoard(m *pb.Board) topology.Board {
	return topology.Board{Product: m.GetProduct(), BIOS: m.GetBios(), Memory: m.GetMemory()}
}

// EncodeProblems converts the problems of a host's links.
func EncodeProblems(problems []topology.LinkProblem) []*pb.LinkProblem {
	return each(problems, func(p topology.LinkProblem) *pb.LinkProblem {
		return &pb.LinkProblem{
			Device: p.Port.Device, Number: narrow(p.Port.Number), Pci: unlessZero(p.Port.PCI), Kind: string(p.Kind), Detail: p.Detail, Drained: p.Drained,
			At: EncodeTime(p.At), Rate: unlessZero(float64(p.Rate)), Link: unlessZero(float64(p.Link)),
		}
	})
}

// DecodeProblems is the reverse of EncodeProblems.
func DecodeProblems(list []*pb.LinkProblem) ([]topology.LinkProblem, error) {
	return decode(list, (*decoder).problems)
}

func (d *decoder) problems(list []*pb.LinkProblem) []topology.LinkProblem {
	return each(list, func(m *pb.LinkProblem) topology.LinkProblem {
		return topology.LinkProblem{
			Port: topology.PortID{Device: m.GetDevice(), Number: widen(m.GetNumber()), PCI: m.GetPci()},
			Kind: topology.LinkSymptom(m.GetKind()), Detail: m.GetDetail(), Drained: m.GetDrained(),
			At: d.time(m.GetAt()), Rate: topology.Speed(d.measure(m.GetRate(), "rate")), Link: topology.Speed(d.measure(m.GetLink(), "link")),
		}
	})
}
