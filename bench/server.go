package main

import (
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

func (b *bench) startServer() *server {
	dir := b.TempDir()
	authority, err := issue.Open(dir + "/certs")
	b.must(err)
	defer authority.Close()
	own, err := authority.Server([]string{"127.0.0.1"}, time.Hour)
	b.must(err)
	admin, err := authority.Client(caller.Caller{Role: caller.Admin, Name: "bench"}, time.Hour)
	b.must(err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	b.must(err)
	free.Close()
	s := &server{address: free.Addr().String(), proof: client.DialOptions{CA: authority.Path, Cert: admin.Path}}
	s.Client, err = client.Dial(s.address, s.proof)
	b.must(err)
	s.cmd = b.process(b.railyardd, "--listen", s.address, "--data", dir+"/data", "--log-level", "error", "--ca", authority.Path, "--cert", own.Path, "--no-munge").command()
	s.cmd.Stderr = os.Stderr
	b.must(s.cmd.Start())
	if _, err := backoff.Retry(b.ctx, func() ([]client.Node, error) { return s.Nodes(b.ctx) }, backoff.WithMaxElapsedTime(30*time.Second)); err != nil {
		s.stop()
		b.Fatal(err)
	}
	return s
}

func (s *server) flags() []string {
	return []string{"--server", s.address, "--ca", s.proof.CA, "--cert", s.proof.Cert}
}

func (s *server) stop() {
	s.Close()
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // It tells of the kill.
}
