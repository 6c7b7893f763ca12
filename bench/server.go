package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs/issue"
)

// server is a railyardd on loopback with a store of its own, and a client of it.
type server struct {
	client.Client
	address string
	// proof is an admin's, who may speak for every node. That spares each agent a certificate of its own.
	proof client.DialOptions
	cmd   *exec.Cmd
}

func (b *bench) startServer() (*server, error) {
	authority, err := issue.Open(b.dir + "/certs")
	if err != nil {
		return nil, err
	}
	defer authority.Close()
	own, ownErr := authority.Server([]string{"127.0.0.1"}, time.Hour)
	admin, adminErr := authority.Client(caller.Caller{Role: caller.Admin, Name: "bench"}, time.Hour)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(ownErr, adminErr, err); err != nil {
		return nil, err
	}
	free.Close()
	s := &server{address: free.Addr().String(), proof: client.DialOptions{CA: authority.Path, Cert: admin.Path}}
	if s.Client, err = client.Dial(s.address, s.proof); err != nil {
		return nil, err
	}
	s.cmd = b.process(b.railyardd, "--listen", s.address, "--data", b.dir+"/data", "--log-level", "error", "--ca", authority.Path, "--cert", own.Path, "--no-munge").command()
	s.cmd.Stderr = os.Stderr
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	_, err = backoff.Retry(b.ctx, func() ([]client.Node, error) { return s.Nodes(b.ctx) }, backoff.WithMaxElapsedTime(30*time.Second))
	if err != nil {
		s.stop()
	}
	return s, err
}

func (s *server) flags() []string {
	return []string{"--server", s.address, "--ca", s.proof.CA, "--cert", s.proof.Cert}
}

func (s *server) stop() {
	s.Close()
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // It tells of the kill.
}
