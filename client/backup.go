package client

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/placement/fault"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// Backup writes all that a server keeps, as the file that 'railyardd restore' reads.
// The client must come from Dial, and its caller be an admin.
func Backup(ctx context.Context, c Client, w io.Writer) error {
	servers, isRemote := c.(*remote)
	if !isRemote {
		return fault.Invalid.Errorf("only a server has a store to back up; use a client from Dial")
	}
	// A backup is too large to hold, so it goes to another server only while none of it is written.
	var writeErr error
	err := servers.call(ctx, func(ctx context.Context, server api) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := server.Backup(ctx, &pb.BackupRequest{})
		for begun := false; err == nil && writeErr == nil; begun = true {
			var part *pb.BackupResponse
			switch part, err = stream.Recv(); {
			case err == nil:
				_, writeErr = w.Write(part.GetData())
			case errors.Is(err, io.EOF):
				return nil
			case begun:
				writeErr = fault.Unavailable.Errorf("the backup broke off (%s); take it again", status.Convert(err).Message())
				return nil
			}
		}
		return err
	})
	return cmp.Or(err, writeErr)
}
