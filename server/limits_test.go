package server_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/wire"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
	"github.com/railyard-hpc/railyard/server"
)

func wantStatus(t *testing.T, err error, code codes.Code, says string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), says) {
		t.Errorf("got %v, want %v with %q", err, code, says)
	}
}

func TestEachKindOfCallHasItsSize(t *testing.T) {
	api := serveHosts(t, 1)
	_, err := api.GetNode(t.Context(), &pb.GetNodeRequest{Name: strings.Repeat("n", 100<<10)})
	wantStatus(t, err, codes.ResourceExhausted, "limit of 64 KiB")
	_, err = receiveAll(api.ListRanks(t.Context(), &pb.ListRanksRequest{Plan: &pb.ListRanksRequest_PlanId{PlanId: strings.Repeat("0", 100<<10)}}))
	wantStatus(t, err, codes.NotFound, "no plan")
}

func TestARequestThatIsNoProtobufIsRefused(t *testing.T) {
	address, _ := startOn(t, newStore(t))
	var garbage emptypb.Empty
	garbage.ProtoReflect().SetUnknown([]byte{0x0a, 0x7f, 1})
	wantStatus(t, connect(t, address).Invoke(t.Context(), pb.RailyardService_CreatePlan_FullMethodName, &garbage, &emptypb.Empty{}), codes.InvalidArgument, "cannot be decoded")
}

func TestTheWeightOfARequestIsNearItsMemory(t *testing.T) {
	const parts = 20000
	job := &pb.Job{Mapping: &pb.Mapping{}}
	for i := range parts {
		job.Mapping.Rankfile = append(job.Mapping.Rankfile, &pb.Pin{Rank: int32(i), Host: fmt.Sprint("node", i/48), Slots: "1:11"})
	}
	for name, request := range map[string]proto.Message{
		"rankfile":      job,
		"empty hosts":   &pb.Job{HostList: make([]*pb.Host, parts)},
		"empty ports":   &pb.Card{Ports: make([]*pb.Port, parts)},
		"empty strings": &pb.Topology{Cores: make([]string, parts)},
		"numbers":       &pb.LatencyRow{Distances: make([]int32, parts)},
		"export":        &pb.RegisterNodeRequest{Source: &pb.RegisterNodeRequest_HwlocXml{HwlocXml: make([]byte, 100*parts)}},
	} {
		data, err := proto.Marshal(request)
		testenv.Must(t, err)
		weight := server.DecodedBytes(data, request.ProtoReflect().Descriptor())
		var copies [10]proto.Message
		before := liveBytes()
		for i := range copies {
			copies[i] = request.ProtoReflect().New().Interface()
			testenv.Must(t, proto.Unmarshal(data, copies[i]))
		}
		if took := (liveBytes() - before) / len(copies); took > weight*3/2 {
			t.Errorf("%s weighs %d bytes, but takes %d", name, weight, took)
		}
		runtime.KeepAlive(copies)
		if name == "rankfile" && weight*(1_000_000/parts) > server.MaxDecodedBytes {
			t.Errorf("at %d bytes a rank, a rankfile of a million would be refused", weight/parts)
		}
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func FuzzDecodedBytes(f *testing.F) {
	seed, _ := proto.Marshal(&pb.ReportNodeRequest{Name: "n1", Machine: wire.EncodeMachine(registrytest.Machine(f, registrytest.DualRail))})
	f.Add(seed)
	f.Add(bytes.Repeat([]byte{0x0b}, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		if weight := server.DecodedBytes(data, new(pb.ReportNodeRequest).ProtoReflect().Descriptor()); weight <= 0 || weight > 200*(len(data)+1) {
			t.Errorf("%d bytes weigh %d", len(data), weight)
		}
	})
}

// abandoning ends a call when the server looks its hosts up, and counts the plans that are kept all the same.
type abandoning struct {
	store.Backend
	abandon func()
	kept    atomic.Int32
	looked  sync.WaitGroup
}

func (a *abandoning) CatchUp(ctx context.Context) error {
	if caller.From(ctx).Role != "" { // The server's own checks have no caller.
		defer a.looked.Done()
		a.abandon()
		<-ctx.Done()
	}
	return nil
}

func (a *abandoning) Commit(context.Context, ...store.Write) (bool, error) {
	a.kept.Add(1)
	return true, nil
}

func TestACancelledCallIsNotPlanned(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	kept := &abandoning{Backend: storeWithHosts(t, 1), abandon: cancel}
	kept.looked.Add(1)
	address, stop := startOn(t, kept)
	_, err := pb.NewRailyardServiceClient(connect(t, address)).CreatePlan(ctx, &pb.CreatePlanRequest{Job: &pb.Job{Hosts: "n1"}})
	kept.looked.Wait()
	stop()
	if status.Code(err) != codes.Canceled || kept.kept.Load() != 0 {
		t.Errorf("got %v, and %d plans", err, kept.kept.Load())
	}
}
