package server_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

func TestAPlanThatCannotBeKeptIsStillReturned(t *testing.T) {
	tiny, err := store.OpenBolt(t.TempDir(), store.Retention{OwnerBytes: 1})
	testenv.Must(t, err)
	defer tiny.Close()
	address, _ := startOn(t, tiny)
	api := pb.NewRailyardServiceClient(connect(t, address))
	machine := &pb.RegisterNodeRequest_Machine{Machine: wire.EncodeMachine(registrytest.Machine(t, registrytest.DualRail))}
	_, err = api.RegisterNode(t.Context(), &pb.RegisterNodeRequest{Name: "n1", Source: machine})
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
	memory
	away atomic.Bool
}

func (f *fickle) Ping(context.Context) error {
	if f.away.Load() {
		return errors.New("away")
	}
	return nil
}

func TestHealthFollowsTheStore(t *testing.T) {
	t.Parallel()
	var kept fickle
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

// lost is a store that has given up on etcd.
type lost struct{ memory }

func (*lost) Records(context.Context, []string) ([]*registry.Record, error) {
	return nil, fault.Unavailable.Errorf("etcd does not answer")
}

func TestWithoutItsStoreAServerPlansOnTheNodesThatItKnows(t *testing.T) {
	var kept lost
	kept.Set("n1", registrytest.Record("n1", registrytest.Machine(t, registrytest.DualRail).Node))
	address, _ := startOn(t, &kept)
	api := pb.NewRailyardServiceClient(connect(t, address))
	answer, err := api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: &pb.Job{Hosts: "n1"}})
	if plan := answer.GetPlan(); err != nil || plan.GetId() != "" || len(plan.GetHosts()) != 1 {
		t.Errorf("got %v and %v", plan, err)
	}
	_, err = api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: &pb.Job{Hosts: "n[1-2]"}})
	wantStatus(t, err, codes.Unavailable, "etcd does not answer")
}
