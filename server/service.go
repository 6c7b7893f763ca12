package server

import (
	"context"
	"iter"
	"log/slog"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/metrics"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// service decodes a request that has passed the gate, calls the registry and encodes its answer.
type service struct {
	pb.UnimplementedRailyardServiceServer
	registry *registry.Registry
	store    store.Store
	log      *slog.Logger
	metrics  *metrics.Metrics
	reaching singleflight.Group
	kinds    registry.Kinds
	// checkingReports is the lane in which the machines of agents are decoded, validated and digested.
	checkingReports *semaphore.Weighted
}

// changed logs a change, with who made it.
func (s *service) changed(ctx context.Context, what string, details ...any) {
	who := caller.From(ctx)
	s.log.Info(what, append(details, "by", who.Name, "role", who.Role, "from", connectionOf(ctx).from())...)
}

func sendAll[M any](stream grpc.ServerStreamingServer[M], messages iter.Seq[*M]) error {
	for message := range messages {
		if err := stream.Send(message); err != nil {
			return err
		}
	}
	return nil
}
