package server

import (
	"context"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// service has the RPCs' handlers. Each converts its request, calls the registry and converts the answer.
type service struct {
	pb.UnimplementedRailyardServiceServer
	*Server
}

// changed logs a change, with who made it.
func (s service) changed(ctx context.Context, what string, details ...any) {
	who := caller.From(ctx)
	s.log.Info(what, append(details, "by", who.Name, "role", who.Role, "from", connectionOf(ctx).from())...)
}
