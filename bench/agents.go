package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/node/agent"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

const (
	kindsOfNode = 50
	// agentsVariable makes this program the agents of a storm. It holds their crowd and the server's loopback.
	agentsVariable, agentsFormat = "RAILYARD_BENCH_AGENTS", "%d %d %d %q %q %q"
	stormTime                    = 2 * time.Minute
)

// crowd is how many agents register, over how many connections, and how many of them at a time.
type crowd struct{ agents, connections, atOnce int }

func agentName(i int) string { return fmt.Sprint("agent", i) }

// agentsMachine is one of a few kinds of node, with addresses of its own.
func agentsMachine(i int) *topology.Machine {
	kind := i % kindsOfNode
	machine := &topology.Machine{Node: machines.New(2, 2, 8+kind/2)}
	for card := range 2 + 2*(kind%2) {
		machines.AddCard(machine.Node, card, 1, machines.Gen4x16)
	}
	for p, port := range machine.Node.Ports() {
		machine.Addresses = append(machine.Addresses, topology.Address{Port: port.Name(), LID: uint32(1 + 4*i + p), GUID: fmt.Sprintf("0002:c903:%04x:%04x", i, p)})
	}
	return machine
}

// asAgents does the agents' part, if this process was started for it.
func asAgents() bool {
	var c crowd
	var tcp loopback
	if _, err := fmt.Sscanf(os.Getenv(agentsVariable), agentsFormat, &c.agents, &c.connections, &c.atOnce, &tcp.address, &tcp.ca, &tcp.clientCert); err != nil {
		return false
	}
	if err := runAgents(c, tcp, os.Stdout); err != nil {
		log.Fatal(err)
	}
	return true
}

// runAgents writes a line as the agents set off, and another when the last is registered.
// What an agent would do on its own machine before it calls is done before the first.
func runAgents(c crowd, tcp loopback, signals io.Writer) error {
	// Real agents have a small heap each. Collecting this large one would only take CPU from the server.
	debug.SetGCPercent(400)
	ctx, cancel := context.WithTimeout(context.Background(), stormTime)
	defer cancel()
	connections, err := tcp.dialFromMany(c.connections)
	if err != nil {
		return err
	}
	reports := make([]*pb.ReportNodeRequest, c.agents)
	for i := range reports {
		reports[i] = &pb.ReportNodeRequest{
			Name: agentName(i), Fingerprint: fmt.Sprintf("%064x", i), Heartbeat: wire.EncodeDuration(agent.DefaultHeartbeat), Machine: wire.EncodeMachine(agentsMachine(i)),
		}
	}
	var group errgroup.Group
	group.SetLimit(c.atOnce)
	fmt.Fprintln(signals, "start")
	defer fmt.Fprintln(signals, "done")
	for i, report := range reports {
		group.Go(func() error { return register(ctx, connections[i%c.connections], report) })
	}
	return group.Wait()
}

// register makes an agent's two calls: a heartbeat, which the server does not know, and then the machine.
func register(ctx context.Context, server pb.RailyardServiceClient, report *pb.ReportNodeRequest) error {
	heartbeat := &pb.ReportNodeRequest{Name: report.GetName(), Fingerprint: report.GetFingerprint(), Heartbeat: report.GetHeartbeat()}
	answer, err := server.ReportNode(ctx, heartbeat)
	if answer.GetMachineNeeded() {
		_, err = server.ReportNode(ctx, report)
	}
	return err
}

// dialFromMany gives each connection a loopback address of its own, as the server limits what one host may open at once.
func (l loopback) dialFromMany(count int) ([]pb.RailyardServiceClient, error) {
	authorities, err := certs.ReadCAs(l.ca)
	if err != nil {
		return nil, err
	}
	pair, err := certs.ReadPair(l.clientCert, "")
	if err != nil {
		return nil, err
	}
	security := credentials.NewTLS(&tls.Config{
		RootCAs: authorities, Certificates: []tls.Certificate{*pair}, MinVersion: tls.VersionTLS13, NextProtos: []string{wire.BackgroundProtocol},
	})
	clients := make([]pb.RailyardServiceClient, count)
	for i := range clients {
		from := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(i>>8), byte(i))}}
		conn, err := grpc.NewClient("passthrough:///"+l.address, grpc.WithTransportCredentials(security),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
				return from.DialContext(ctx, "tcp", address)
			}),
			// In one process, all agents wait for each other's work too.
			grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: stormTime}),
			grpc.WithReadBufferSize(0), grpc.WithWriteBufferSize(4<<10))
		if err != nil {
			return nil, err
		}
		clients[i] = pb.NewRailyardServiceClient(conn)
	}
	return clients, nil
}
