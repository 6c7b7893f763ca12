package server

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// maxPlanningTime bounds the CPU that one request can demand.
const maxPlanningTime = 30 * time.Second

func (s service) CreatePlan(ctx context.Context, request *pb.CreatePlanRequest) (*pb.CreatePlanResponse, error) {
	plan, err := s.plan(ctx, request.GetJob())
	if err != nil {
		return nil, err
	}
	return &pb.CreatePlanResponse{Plan: wire.EncodePlan(plan), Notes: notes(plan)}, nil
}

func (s service) plan(ctx context.Context, m *pb.Job) (*placement.Plan, error) {
	job, err := wire.DecodeJob(m)
	if err != nil {
		return nil, err
	}
	nodes := *s.registry()
	nodes.Store = &lastKnownStore{Store: s.store}
	plan, err := withinPlanningTime(ctx, func(ctx context.Context) (*placement.Plan, error) { return nodes.Draft(ctx, job) })
	if err != nil {
		return nil, err
	}
	return s.keep(ctx, &nodes, plan)
}

// keep stores a new plan if it can. A job does not need its plan kept, so a full store must not stop it.
func (s service) keep(ctx context.Context, nodes *registry.Registry, plan *placement.Plan) (*placement.Plan, error) {
	switch kept, err := nodes.Keep(ctx, plan); {
	case err == nil:
		plan = kept
	case ctx.Err() != nil:
		return nil, ctx.Err()
	default:
		s.log.Error("plan not kept", "by", caller.From(ctx).Name, "error", err)
	}
	s.metrics.Planned(plan)
	s.changed(ctx, "plan made", "plan", plan.ID, "hosts", len(plan.Hosts), "ranks", plan.Size())
	return plan, nil
}

func withinPlanningTime[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	tooSlow := fault.TooLarge.Errorf("planning the job takes longer than the server's limit of %v; give it fewer unlike hosts, or plan from --topology", maxPlanningTime)
	ctx, cancel := context.WithTimeoutCause(ctx, maxPlanningTime, tooSlow)
	defer cancel()
	result, err := work(ctx)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return result, err
}

// ownPlan returns a kept plan that the caller may read.
func (s service) ownPlan(ctx context.Context, id string) (*placement.Plan, error) {
	plan, err := s.registry().StoredPlan(ctx, id)
	if err != nil {
		return nil, err
	}
	if who := caller.From(ctx); who.Role != caller.Admin && who.ID() != plan.Owner {
		return nil, notOwner(who, "plan "+id)
	}
	return plan, nil
}

func notes(plan *placement.Plan) []*pb.Note { return wire.EncodeNotes(explain.Notes(plan, time.Now())) }

func (s service) GetPlan(ctx context.Context, request *pb.GetPlanRequest) (*pb.GetPlanResponse, error) {
	plan, err := s.ownPlan(ctx, request.GetId())
	if err == nil && request.GetRenew() {
		plan, err = s.renew(ctx, plan)
	}
	if err != nil {
		return nil, err
	}
	return &pb.GetPlanResponse{Plan: wire.EncodePlan(plan)}, nil
}

func (s service) renew(ctx context.Context, plan *placement.Plan) (*placement.Plan, error) {
	renewed, err := withinPlanningTime(ctx, func(ctx context.Context) (*placement.Plan, error) { return s.registry().Renew(ctx, plan) })
	if err != nil || renewed == plan {
		return renewed, err
	}
	return s.keep(ctx, s.registry(), renewed)
}

func (s service) ListRanks(request *pb.ListRanksRequest, stream grpc.ServerStreamingServer[pb.ListRanksResponse]) (err error) {
	var plan *placement.Plan
	switch which := request.GetPlan().(type) {
	case *pb.ListRanksRequest_PlanId:
		plan, err = s.ownPlan(stream.Context(), which.PlanId)
	case *pb.ListRanksRequest_Job:
		plan, err = s.plan(stream.Context(), which.Job)
	default:
		err = fault.Invalid.Errorf("the request names no plan; give plan_id or job")
	}
	if err != nil {
		return err
	}
	return wire.SendRanks(plan, notes(plan), stream.Send)
}

func (s service) ExplainRank(ctx context.Context, request *pb.ExplainRankRequest) (*pb.ExplainRankResponse, error) {
	plan, err := s.ownPlan(ctx, request.GetPlanId())
	if err != nil {
		return nil, err
	}
	explanation, err := explain.Rank(plan, int(request.GetRank()), request.GetDevice())
	if err != nil {
		return nil, err
	}
	return &pb.ExplainRankResponse{Explanation: wire.EncodeExplanation(explanation)}, nil
}
