package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
	"github.com/railyard-hpc/railyard/server"
)

// connect calls a server as a program in another language would: with gRPC's defaults.
func connect(t *testing.T, address string) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// serveHosts serves n1, n2 and so on, all like the four-socket example.
func serveHosts(t *testing.T, count int) pb.RailyardServiceClient {
	address, _ := startOn(t, storeWithHosts(t, count))
	return pb.NewRailyardServiceClient(connect(t, address))
}

func job(t *testing.T, text string) *pb.Job {
	var m pb.Job
	testenv.Must(t, protojson.Unmarshal([]byte(text), &m))
	return &m
}

func receiveAll[M any](stream grpc.ServerStreamingClient[M], err error) (all []*M, _ error) {
	for err == nil {
		var m *M
		if m, err = stream.Recv(); err == nil {
			all = append(all, m)
		}
	}
	if errors.Is(err, io.EOF) {
		return all, nil
	}
	return nil, err
}

func TestAJobInJSONGivesRanksWithPortNames(t *testing.T) {
	api := serveHosts(t, 2)
	parts, err := receiveAll(api.ListRanks(t.Context(), &pb.ListRanksRequest{Plan: &pb.ListRanksRequest_Job{
		Job: job(t, `{"hosts": "n[1-2]:2", "mapping": {"ranks": 4, "map_by": "socket", "bind_to": "core"}, "options": {"policy": "POLICY_NEAREST", "ports_per_rank": 1}}`),
	}}))
	testenv.Must(t, err)
	var got []string
	for _, rank := range parts[0].GetRanks() {
		got = append(got, fmt.Sprintln(*rank.Rank, rank.GetHost(), *rank.LocalRank, rank.GetCpus(), rank.GetPorts(), rank.GetDistance()))
	}
	want := []string{"0 n1 0 0 [mlx4_0:1] 10\n", "1 n1 1 12 [mlx4_1:1] 10\n", "2 n2 0 0 [mlx4_0:1] 10\n", "3 n2 1 12 [mlx4_1:1] 10\n"}
	if diff := registrytest.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, err := api.GetPlan(t.Context(), &pb.GetPlanRequest{Id: parts[0].GetPlanId()}); err != nil {
		t.Errorf("the plan was not kept: %v", err)
	}
}

func TestTwentyThousandHostsFitTheDefaultMessageSize(t *testing.T) {
	const hosts = 20000
	api := serveHosts(t, hosts)
	response, err := api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: job(t, `{"hosts": "n[1-20000]"}`)})
	testenv.Must(t, err)
	plan, err := wire.DecodePlan(response.GetPlan())
	testenv.Must(t, err)
	if plan.Size() != 48*hosts || len(plan.Layouts) != 1 {
		t.Errorf("got %d ranks in %d layouts", plan.Size(), len(plan.Layouts))
	}

	parts, err := receiveAll(api.ListNodes(t.Context(), &pb.ListNodesRequest{}))
	testenv.Must(t, err)
	nodes, topologies := 0, 0
	for _, part := range parts {
		nodes, topologies = nodes+len(part.GetNodes()), topologies+len(part.GetTopologies())
	}
	if nodes != hosts || topologies != 1 || len(parts) < 2 {
		t.Errorf("the list has %d nodes and %d topologies in %d messages", nodes, topologies, len(parts))
	}
}

func TestRanksAreStreamedInOrder(t *testing.T) {
	api := serveHosts(t, 300)
	response, err := api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: job(t, `{"hosts": "n[1-300]", "mapping": {"map_by": "node"}}`)})
	testenv.Must(t, err)
	parts, err := receiveAll(api.ListRanks(t.Context(), &pb.ListRanksRequest{Plan: &pb.ListRanksRequest_PlanId{PlanId: response.GetPlan().GetId()}}))
	testenv.Must(t, err)
	next := 0
	for _, part := range parts {
		for _, rank := range part.GetRanks() {
			if int(rank.GetRank()) != next || rank.GetHost() != fmt.Sprint("n", next%300+1) {
				t.Fatalf("in place of rank %d came %v", next, rank)
			}
			next++
		}
	}
	if next != 300*48 || len(parts) < 2 {
		t.Errorf("got %d ranks in %d messages", next, len(parts))
	}
}

func TestRefusalsCarryTheirCode(t *testing.T) {
	api := serveHosts(t, 1)
	for text, want := range map[string]struct {
		code codes.Code
		says string
	}{
		`{}`:              {codes.InvalidArgument, "no hosts"},
		`{"hosts": "n["}`: {codes.InvalidArgument, "n["},
		`{"hosts": "n1", "host_list": [{"name": "n1"}]}`:       {codes.InvalidArgument, "give one"},
		`{"hosts": "n1", "mapping": {"ranks": 0}}`:             {codes.InvalidArgument, "ranks is 0"},
		`{"hosts": "n1", "mapping": {"map_by": "sock it"}}`:    {codes.InvalidArgument, "sock it"},
		`{"hosts": "n1", "mapping": {"cpu_set": "3-1"}}`:       {codes.InvalidArgument, "3-1"},
		`{"hosts": "n1", "options": {"policy": 9}}`:            {codes.InvalidArgument, "no policy with the number 9"},
		`{"hosts": "n1", "options": {"remote_factor": "NaN"}}`: {codes.InvalidArgument, "NaN"},
		`{"hosts": "n[1-4]"}`:                                  {codes.NotFound, "n[2-4]"},
		`{"hosts": "n1", "mapping": {"ranks": 49}}`:            {codes.FailedPrecondition, "49"},
		`{"hosts": "n1", "mapping": {"ranks": 1099511627776}}`: {codes.ResourceExhausted, "1099511627776"},
		`{"hosts": "n[0-9999999999]"}`:                         {codes.ResourceExhausted, "limit"},
	} {
		_, err := api.CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: job(t, text)})
		if s := status.Convert(err); s.Code() != want.code || !strings.Contains(s.Message(), want.says) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}

func TestEmptyRequestsAreRefusedWithAKind(t *testing.T) {
	address, _ := servertest.Start(t, server.Options{})
	conn := connect(t, address)
	for _, method := range pb.RailyardService_ServiceDesc.Methods {
		err := conn.Invoke(t.Context(), "/railyard.v1.RailyardService/"+method.MethodName, &pb.ListNodesRequest{}, &pb.RemoveNodeResponse{})
		if wire.DecodeError(status.Convert(err)) == nil {
			t.Errorf("%s: got %v", method.MethodName, err)
		}
	}
	if _, err := receiveAll(pb.NewRailyardServiceClient(conn).ListRanks(t.Context(), &pb.ListRanksRequest{})); status.Code(err) != codes.InvalidArgument {
		t.Errorf("ListRanks: got %v", err)
	}
}

func TestHealthAndReflection(t *testing.T) {
	address, _ := servertest.Start(t, server.Options{})
	conn := connect(t, address)
	for _, service := range []string{"", "railyard.v1.RailyardService"} {
		health, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: service})
		if health.GetStatus() != healthpb.HealthCheckResponse_SERVING {
			t.Errorf("health of %q: %v, %v", service, health, err)
		}
	}
	stream, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, stream.Send(&reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "railyard.v1.RailyardService"},
	}))
	answer, err := stream.Recv()
	testenv.Must(t, err)
	if files := answer.GetFileDescriptorResponse().GetFileDescriptorProto(); !slices.ContainsFunc(files, func(file []byte) bool {
		return strings.Contains(string(file), "CreatePlanRequest")
	}) {
		t.Errorf("reflection gave %v", answer)
	}
}

// hooked lists the plans "slow" and "bug". Asked for one, it calls a function and then finds none.
type hooked struct {
	store.Backend
	hook func(id string)
}

func newHooked(t *testing.T, hook func(id string)) hooked {
	h := hooked{newStore(t), hook}
	for _, id := range []string{"slow", "bug"} {
		testenv.Must(t, store.New(h, store.Retention{}).PutPlan(t.Context(), &placement.Plan{ID: id}))
	}
	return h
}

func (h hooked) Range(_ context.Context, _ store.Section, id, _ string) ([]store.Entry, error) {
	h.hook(id)
	return nil, nil
}

func TestACallInProgressOutlivesAPanicAndAShutdown(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	address, stop := startOn(t, newHooked(t, func(id string) {
		if id == "bug" {
			panic("bug")
		}
		close(entered)
		<-release
	}))
	conn := connect(t, address)
	api := pb.NewRailyardServiceClient(conn)
	slow := make(chan error)
	go func() {
		_, err := api.GetPlan(t.Context(), &pb.GetPlanRequest{Id: "slow"})
		slow <- err
	}()
	<-entered

	_, unary := api.GetPlan(t.Context(), &pb.GetPlanRequest{Id: "bug"})
	_, streaming := receiveAll(api.ListRanks(t.Context(), &pb.ListRanksRequest{Plan: &pb.ListRanksRequest_PlanId{PlanId: "bug"}}))
	if status.Code(unary) != codes.Internal || status.Code(streaming) != codes.Internal {
		t.Errorf("calls that panicked gave %v and %v", unary, streaming)
	}

	go stop()
	for status.Code(unary) != codes.Unavailable {
		time.Sleep(time.Millisecond)
		_, unary = api.GetNode(t.Context(), &pb.GetNodeRequest{Name: "n1"})
	}
	close(release)
	if err := <-slow; status.Code(err) != codes.NotFound {
		t.Errorf("the call in progress gave %v, not its own answer", err)
	}
}
