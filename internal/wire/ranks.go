package wire

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/placement"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// partBytes is the size at which one message of a stream ends, far below any client's default limit.
const partBytes = 128 << 10

// EncodeRanks spells out a plan's ranks, a message at a time.
func EncodeRanks(plan *placement.Plan, notes []*pb.Note) iter.Seq[*pb.ListRanksResponse] {
	return func(yield func(*pb.ListRanksResponse) bool) {
		// All that depends on the seat is worked out once, for the like hosts that share it.
		type spelled struct {
			*pb.Rank
			size int
		}
		seats := map[*placement.Seat]spelled{}
		part, size := &pb.ListRanksResponse{PlanId: plan.ID, Notes: notes}, 0
		for rank := range plan.Ranks() {
			if size >= partBytes {
				if !yield(part) {
					return
				}
				part, size = &pb.ListRanksResponse{}, 0
			}
			seat, seen := seats[rank.Seat]
			if !seen {
				m := encodeSeat(rank)
				seat = spelled{m, proto.Size(m)}
				seats[rank.Seat] = seat
			}
			part.Ranks = append(part.Ranks, &pb.Rank{
				Rank: new(narrow(rank.Number)), Host: rank.Host,
				LocalRank: seat.LocalRank, Cpus: seat.Cpus, Bound: seat.Bound, Ports: seat.Ports, Home: seat.Home, Distance: seat.Distance, Gpus: seat.Gpus,
			})
			size += seat.size + len(rank.Host)
		}
		yield(part)
	}
}

func encodeSeat(rank placement.Rank) *pb.Rank {
	return &pb.Rank{
		LocalRank: new(narrow(rank.Local)),
		Cpus:      rank.CPUs.String(),
		Bound:     rank.Bound,
		Ports:     rank.Layout.PortNames(rank.Seat),
		Home:      rank.Layout.HomeName(rank.Seat),
		Distance:  unlessZero(float64(rank.Distance())),
		Gpus:      each(rank.GPUs, func(g int) *pb.Gpu { return encodeGPU(rank.Layout.Node.GPUs[g]) }),
	}
}
