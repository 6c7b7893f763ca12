package wire

import (
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/placement"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// partBytes is the size at which one message of a stream ends, far below any client's default limit.
const partBytes = 128 << 10

// SendRanks spells out a plan's ranks, a message at a time.
func SendRanks(plan *placement.Plan, notes []*pb.Note, send func(*pb.ListRanksResponse) error) error {
	part, size := &pb.ListRanksResponse{PlanId: plan.ID, Notes: notes}, 0
	for rank := range plan.Ranks() {
		if size >= partBytes {
			if err := send(part); err != nil {
				return err
			}
			part, size = &pb.ListRanksResponse{}, 0
		}
		m := encodeRank(rank)
		part.Ranks, size = append(part.Ranks, m), size+proto.Size(m)
	}
	return send(part)
}

func encodeRank(rank placement.Rank) *pb.Rank {
	return &pb.Rank{
		Rank:      new(narrow(rank.Number)),
		Host:      rank.Host,
		LocalRank: new(narrow(rank.Local)),
		Cpus:      rank.CPUs.String(),
		Bound:     rank.Bound,
		Ports:     rank.Layout.PortNames(rank.Seat),
		Home:      rank.Layout.HomeName(rank.Seat),
		Distance:  unlessZero(float64(rank.Distance())),
		Gpus:      each(rank.GPUs, func(g int) *pb.Gpu { return encodeGPU(rank.Layout.Node.GPUs[g]) }),
	}
}
