package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs/issue"
)

// server is a railyardd on a socket and a store of its own, and a client of it.
type server struct {
	client.Client
	address string
	cmd     *exec.Cmd
}

func (r *rig) startServer(flags ...string) (*server, error) {
	dir, err := os.MkdirTemp(r.dir, "")
	if err != nil {
		return nil, err
	}
	s := &server{address: "unix://" + dir + "/socket"}
	if s.Client, err = client.Dial(s.address, client.DialOptions{}); err != nil {
		return nil, err
	}
	s.cmd = r.process(r.railyardd, "--listen", s.address, "--data", dir+"/data", "--log-level", "error").with(flags...).command()
	s.cmd.Stderr = os.Stderr
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	_, err = backoff.Retry(r.ctx, func() ([]client.Node, error) { return s.Nodes(r.ctx) },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(30*time.Second))
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *server) stop() {
	s.Close()
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // It tells of the kill.
}

// dialBare connects with gRPC's defaults, as a client in another language would.
func (s *server) dialBare() (*grpc.ClientConn, error) {
	return grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// loopback is a free TCP address, and the files that TLS needs there.
type loopback struct{ address, ca, serverCert, clientCert string }

func (r *rig) newLoopback() (loopback, error) {
	authority, err := issue.Open(filepath.Join(r.dir, "certs"))
	if err != nil {
		return loopback{}, err
	}
	defer authority.Close()
	server, err := authority.Server([]string{"127.0.0.1"}, time.Hour)
	if err != nil {
		return loopback{}, err
	}
	// An admin may speak for every node, which spares each its own certificate.
	agents, err := authority.Client(caller.Caller{Role: caller.Admin, Name: "agents"}, time.Hour)
	if err != nil {
		return loopback{}, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return loopback{}, err
	}
	return loopback{free.Addr().String(), authority.Path, server.Path, agents.Path}, free.Close()
}

func (l loopback) serverFlags() []string {
	return []string{"--listen", l.address, "--ca", l.ca, "--cert", l.serverCert, "--no-munge"}
}
