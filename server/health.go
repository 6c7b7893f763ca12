package server

import (
	"context"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

const (
	pingEvery = time.Second
	// pingTime outlasts one attempt on an etcd member that has died.
	pingTime   = 2 * time.Second
	sweepEvery = time.Minute
)

// watchStore has the health check fail while the store is away, so that clients
// and load balancers try another server while this one's calls wait for it. It returns when ctx ends.
func (s *Server) watchStore(ctx context.Context) {
	for healthy := true; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pingEvery):
		}
		asking, cancel := context.WithTimeout(ctx, pingTime)
		err := s.store.Ping(asking)
		cancel()
		if ctx.Err() != nil || healthy == (err == nil) {
			continue
		}
		if healthy = err == nil; healthy {
			s.log.Info("the store answers again")
			s.setHealth(healthpb.HealthCheckResponse_SERVING)
		} else {
			s.log.Error("the store does not answer", "error", err)
			s.setHealth(healthpb.HealthCheckResponse_NOT_SERVING)
		}
	}
}

func (s *Server) setHealth(status healthpb.HealthCheckResponse_ServingStatus) {
	s.health.SetServingStatus("", status)
	s.health.SetServingStatus(pb.RailyardService_ServiceDesc.ServiceName, status)
}

// sweepStore lets plans expire while no new ones come. It returns when ctx ends.
func (s *Server) sweepStore(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepEvery):
		}
		if err := s.store.Sweep(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("the store's upkeep failed", "error", err)
		}
	}
}
