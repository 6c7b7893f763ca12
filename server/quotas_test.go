package server_test

import (
	"context"
	"crypto/tls"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
	"github.com/railyard-hpc/railyard/server"
)

func connectAs(t *testing.T, site *certstest.Site, address, user string) pb.RailyardServiceClient {
	pair, err := certs.ReadPair(site.Client(t, caller.Caller{Role: caller.User, Name: user}), "")
	testenv.Must(t, err)
	config := &tls.Config{RootCAs: tlsOf(t, site).ClientCAs, Certificates: []tls.Certificate{*pair}}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return pb.NewRailyardServiceClient(conn)
}

func TestOneCallersFloodHoldsUpNoOther(t *testing.T) {
	site, release := certstest.New(t), make(chan struct{})
	s := startTLS(t, site, newHooked(t, func(id string) {
		if id == "slow" {
			<-release
		}
	}), server.Access{})
	get := func(ctx context.Context, api pb.RailyardServiceClient, id string) error {
		_, err := api.GetPlan(ctx, &pb.GetPlanRequest{Id: id})
		return err
	}
	const surplus, perConnection = 3, 200
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, server.MaxCalls+surplus)
	var alice pb.RailyardServiceClient
	for i := range cap(ended) {
		if i%perConnection == 0 {
			alice = connectAs(t, site, s.TCP, "alice")
		}
		go func(api pb.RailyardServiceClient) { ended <- get(ctx, api, "slow") }(alice)
	}
	for range surplus {
		wantStatus(t, <-ended, codes.ResourceExhausted, "1024 calls in flight")
	}
	wantStatus(t, get(t.Context(), connectAs(t, site, s.TCP, "bob"), "quick"), codes.NotFound, "no plan")

	cancel()
	close(release)
	for status.Code(get(t.Context(), alice, "quick")) != codes.NotFound {
		time.Sleep(time.Millisecond)
	}
}

func TestACallerPastItsRateWaits(t *testing.T) {
	site := certstest.New(t)
	s := startTLS(t, site, newStore(t), server.Access{})
	alice, began := connectAs(t, site, s.TCP, "alice"), time.Now()
	// The first second's worth of calls goes through at once.
	for range 2 * server.CallsPerSecond {
		wantStatus(t, errorOf(alice.GetNode(t.Context(), &pb.GetNodeRequest{Name: "n1"})), codes.NotFound, "not registered")
	}
	if took := time.Since(began); took < time.Second {
		t.Errorf("twice a second's calls took %v", took)
	}
}
