package server

import (
	"bufio"
	"slices"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/internal/registry/store/backup"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

const backupPartBytes = 256 << 10

func (s service) Backup(_ *pb.BackupRequest, stream grpc.ServerStreamingServer[pb.BackupResponse]) error {
	parts := bufio.NewWriterSize(backupSender{stream}, backupPartBytes)
	if err := backup.Write(stream.Context(), parts, s.store); err != nil {
		return err
	}
	s.changed(stream.Context(), "backup taken")
	return parts.Flush()
}

type backupSender struct {
	stream grpc.ServerStreamingServer[pb.BackupResponse]
}

// Write copies, as a message may not change after it is sent.
func (b backupSender) Write(data []byte) (int, error) {
	return len(data), b.stream.Send(&pb.BackupResponse{Data: slices.Clone(data)})
}
