package server_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
	"github.com/railyard-hpc/railyard/server"
)

func TestAPlanThatCannotBeKeptIsStillReturned(t *testing.T) {
	address, _ := servertest.Start(t, server.Options{UserQuota: 1})
	api := pb.NewRailyardServiceClient(connect(t, address))
	machine := &pb.RegisterNodeRequest_Machine{Machine: wire.EncodeMachine(registrytest.Machine(t, registrytest.DualRail))}
	_, err := api.RegisterNode(t.Context(), &pb.RegisterNodeRequest{Name: "n1", Source: machine})
	testenv.Must(t, err)

	answer, err := api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: &pb.Job{Hosts: "n1:4"}})
	testenv.Must(t, err)
	plan, err := wire.DecodePlan(answer.GetPlan())
	testenv.Must(t, err)
	if plan.ID != "" || plan.Size() != 4 || !strings.Contains(answer.GetNotes()[0].GetText(), "could not store the plan") {
		t.Errorf("got the plan %q of %d ranks, with the notes %v", plan.ID, plan.Size(), answer.GetNotes())
	}
}

// fickle is a store that can be taken away.
type fickle struct {
	store.Backend
	away atomic.Bool
}

func (f *fickle) CatchUp(context.Context) error {
	if f.away.Load() {
		return fault.Unavailable.Errorf("etcd does not answer")
	}
	return nil
}

func TestHealthFollowsTheStore(t *testing.T) {
	t.Parallel()
	kept := fickle{Backend: newStore(t)}
	address, _ := startOn(t, &kept)
	changes, err := healthpb.NewHealthClient(connect(t, address)).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	testenv.Must(t, err)
	for _, want := range []string{"SERVING", "NOT_SERVING", "SERVING"} {
		kept.away.Store(want == "NOT_SERVING")
		if got, err := changes.Recv(); got.GetStatus().String() != want {
			t.Fatalf("got %v and %v, want %s", got, err, want)
		}
	}
}

func TestWithoutItsStoreAServerPlansOnTheNodesThatItKnows(t *testing.T) {
	kept := fickle{Backend: storeWithHosts(t, 1)}
	kept.away.Store(true)
	address, _ := startOn(t, &kept)
	api := pb.NewRailyardServiceClient(connect(t, address))
	answer, err := api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: &pb.Job{Hosts: "n1"}})
	if plan := answer.GetPlan(); err != nil || plan.GetId() != "" || len(plan.GetHosts()) != 1 {
		t.Errorf("got %v and %v", plan, err)
	}
	_, err = api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: &pb.Job{Hosts: "n[1-2]"}})
	wantStatus(t, err, codes.Unavailable, "etcd does not answer")
}

func TestExpiredPlansLeaveAnIdleServer(t *testing.T) {
	plan := registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1"))
	synctest.Test(t, func(t *testing.T) {
		kept := newStore(t)
		testenv.Must(t, store.New(kept, store.Retention{}).PutPlan(t.Context(), plan))
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		testenv.Must(t, quietServer(kept, server.Options{Retention: time.Minute}).Serve(ctx))
		if left, err := kept.Range(t.Context(), store.Plans, "", "~"); len(left) != 0 || err != nil {
			t.Errorf("the store has %d plans: %v", len(left), err)
		}
	})
}
