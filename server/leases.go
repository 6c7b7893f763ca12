package server

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/cluster"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

func (s service) ReportLeases(ctx context.Context, request *pb.ReportLeasesRequest) (*pb.ReportLeasesResponse, error) {
	leases, err := wire.DecodeLeases(request.GetLeases())
	if err != nil {
		return nil, err
	}
	if err := s.registry().ReportLeases(ctx, request.GetHost(), leases); err != nil {
		return nil, err
	}
	s.changed(ctx, "leases reported", "host", request.GetHost(), "leases", len(leases))
	return &pb.ReportLeasesResponse{}, nil
}

func (s service) ListLeases(request *pb.ListLeasesRequest, stream grpc.ServerStreamingServer[pb.ListLeasesResponse]) error {
	since, err := wire.DecodeTime(request.GetSince())
	if err != nil {
		return err
	}
	leases, err := s.registry().Leases(stream.Context(), cluster.LeaseQuery{Job: cluster.JobID(request.GetJob()), Journals: request.GetJournals(), Since: since})
	if err != nil {
		return err
	}
	// A list of recent jobs is no refusal for being empty.
	if leases, err = s.readable(caller.From(stream.Context()), leases, request.GetJournals()); err != nil && since.IsZero() {
		return err
	}
	for _, lease := range leases {
		if err := stream.Send(&pb.ListLeasesResponse{Lease: wire.EncodeLease(lease)}); err != nil {
			return err
		}
	}
	return nil
}

// readable leaves what the caller may see. Who is on which rail now is public, as in
// squeue. A job's record (its journals, notes and ended leases) is for its user, its node and the admins.
func (s service) readable(who caller.Caller, leases []cluster.Lease, journals bool) ([]cluster.Lease, error) {
	var shown []cluster.Lease
	for _, lease := range leases {
		switch {
		case who.Role == caller.Admin || isUserOf(lease, who) || s.isNodeOf(lease, who):
			shown = append(shown, lease)
		case !journals && lease.State != cluster.Ended:
			lease.Note = ""
			shown = append(shown, lease)
		}
	}
	if len(shown) == 0 && len(leases) > 0 {
		return nil, notOwner(who, fmt.Sprint("the record of job ", leases[0].Job))
	}
	return shown, nil
}

func isUserOf(lease cluster.Lease, who caller.Caller) bool {
	if lease.UID != nil && who.UID != nil {
		return *lease.UID == *who.UID
	}
	return who.Role == caller.User && who.Name == lease.User
}

func (s service) isNodeOf(lease cluster.Lease, who caller.Caller) bool {
	known, _ := s.spokeFor.Load(who.ID())
	host, _ := known.(string)
	return who.Role == caller.Node && s.isOneHost(lease.Host, cmp.Or(host, who.Name))
}

// GetReach is asked by all of a job's hosts, which share one answer. So the work outlives the call that began it.
func (s service) GetReach(ctx context.Context, request *pb.GetReachRequest) (*pb.GetReachResponse, error) {
	reach, err := withinPlanningTime(context.WithoutCancel(ctx), func(ctx context.Context) (cluster.Reach, error) {
		return s.current.Load().reaches.Reach(ctx, request.GetHosts())
	})
	if err != nil {
		return nil, err
	}
	return wire.EncodeReach(reach), nil
}
